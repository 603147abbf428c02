// The agent that a command talks to, directly or through a bridge. Nothing that it sends is trusted. An error from the
// agent has an HTTP status; a connection error or a local one has none.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.hpp"
#include "base/flags.hpp"
#include "rpc/http/client.hpp"
#include "rpc/http/url.hpp"

namespace envd::cli {

using Connection = std::unique_ptr<http::Client>;

class Remote {
 public:
  void add_flags(Flags& flags);
  // After the flags are parsed: fills in the rest from the environment, and reads the token.
  Result<> configure();

  const Address& address() const { return address_; }
  bool has_default_address() const { return address_text_.empty(); }
  bool uses_bridge() const { return !sandbox_.empty(); }
  bool has_token() const { return !token_.empty(); }
  // Empty for the guest's default.
  const std::string& user() const { return user_; }

  // The headers for the token, the user and routing through a bridge.
  http::Headers headers() const;
  // A REST request with those headers, and the user in its query.
  http::RequestHead request(std::string_view method, std::string_view path, http::Query query = {}) const;

  // An idle connection, or a new one.
  Task<Result<Connection>> connect();
  // Call after a connection has dropped: idle ones that look healthy may be dead too.
  void drop_idle_connections() { idle_.clear(); }

  // A unary call, with no retry. `method` is as in "/process.Process/List".
  Task<Result<>> call(std::string_view method, MessageRef request, MessageRef response);
  // Sends the request, and gives the connection with the body of a 2xx or 101 answer still to be read.
  Task<Result<Connection>> open(http::RequestHead head, std::string_view body = {});
  Task<Result<std::string>> get(std::string_view path, http::Query query = {});

 private:
  Result<> read_token();

  std::string address_text_;
  std::string token_file_;
  std::string sandbox_;
  std::string user_;
  std::string token_;
  Address address_;
  std::vector<Connection> idle_;
};

// Reads an answer's head, and turns any status but 2xx and 101 into the error in its body.
Task<Result<>> read_success(http::Client& client);

}  // namespace envd::cli
