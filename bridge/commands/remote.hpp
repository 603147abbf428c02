#pragma once

#include <string>
#include <vector>

#include "base/flags.hpp"
#include "rpc/http/client.hpp"

namespace envd::bridge {

// A running bridge, as the operator's commands reach it.
class Remote {
 public:
  void add_flags(Flags& flags);
  // Blocks. An answer that is not a success is an error with the bridge's message.
  Result<http::Response> call(std::string method, std::string target, std::string_view body = {}) const;
  // The same on the loop. `body` must outlive it.
  Task<Result<http::Response>> send(std::string method, std::string target, std::string_view content_type,
                                    std::string_view body) const;
  // Gives each page, which is a JSON array, oldest first.
  Result<std::vector<std::string>> list_sandboxes() const;

 private:
  std::string url_;
  std::string key_file_;
  mutable std::string key_;  // its file may be a pipe, so it is read once
};

}  // namespace envd::bridge
