// Receives the files of a build's COPY steps. SDKs upload them with no API key, to a link that contains a token.
#pragma once

#include <map>
#include <string>

#include "rpc/http/exchange.hpp"

namespace envd::bridge {

class Uploads {
 public:
  struct Permit {
    std::string path;
    TimePoint expiry;
  };
  using Permits = std::map<std::string, Permit>;  // keyed by the token's hash, against timing attacks

  explicit Uploads(Permits permits) : permits_(std::move(permits)) {}
  const Permits& permits() const { return permits_; }

  // Returns a token that authorizes writing the file at `path` for half an hour.
  std::string permit(std::string path);
  // Returns whether the file exists, and updates its mtime so that it does not expire.
  static Task<bool> renew(std::string path);
  // Stores the upload atomically.
  Task<Result<>> receive(http::Exchange& exchange);

 private:
  Permits permits_;
};

}  // namespace envd::bridge
