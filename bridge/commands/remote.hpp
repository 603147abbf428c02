#pragma once

#include <string>
#include <vector>

#include "base/flags.hpp"
#include "bridge/api/messages.hpp"
#include "rpc/http/client.hpp"

namespace envd::bridge {

// The API client that the operator's commands use to call a running bridge.
class Remote {
 public:
  struct Server {
    std::vector<Address> addresses;
    std::string authority = "localhost";
    bool encrypted = false;
  };

  void add_flags(Flags& flags);
  // Blocks. A response other than 2xx becomes an error with the bridge's message.
  Result<http::Response> call(std::string method, std::string target, std::string_view body = {}) const;
  // The asynchronous form of `call`. `body` must outlive the task.
  Task<Result<http::Response>> send(std::string method, std::string target, std::string_view content_type,
                                    std::string_view body) const;
  // A connection with nothing sent on it.
  Task<Result<std::unique_ptr<Stream>>> connect() const;
  // Oldest first.
  Result<std::vector<ListedSandbox>> list_sandboxes() const;

 private:
  // Reads the key and resolves the name, once: the key's file may be a pipe.
  Result<> prepare() const;

  std::string url_;
  std::string key_file_;
  mutable std::string key_;
  mutable std::optional<Server> server_;
  mutable std::string missing_nodes_;  // already reported in a warning
};

}  // namespace envd::bridge
