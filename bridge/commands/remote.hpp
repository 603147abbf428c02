#pragma once

#include <string>

#include "base/flags.hpp"
#include "rpc/http/client.hpp"

namespace envd::bridge {

// A running bridge, as ls, add and rm reach it.
class Remote {
 public:
  void add_flags(Flags& flags);
  // Blocks. An answer that is not a success is an error with the bridge's message.
  Result<http::Response> call(std::string method, std::string target, std::string_view body = {}) const;

 private:
  std::string url_;
  std::string key_file_;
};

}  // namespace envd::bridge
