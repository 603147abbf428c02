// The files of a build's COPY steps. SDKs send them with no API key, to a link that they have been given.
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
  using Permits = std::map<std::string, Permit>;  // by the token's hash, so that a look-up's time tells nothing

  explicit Uploads(Permits permits) : permits_(std::move(permits)) {}
  const Permits& permits() const { return permits_; }

  // Gives the token that lets its bearer write the file at `path`, for half an hour.
  std::string permit(std::string path);
  // Whether the file is there. If so, it is kept from expiring.
  static Task<bool> renew(std::string path);
  // The file is there whole, or not at all.
  Task<Result<>> receive(http::Exchange& exchange);

 private:
  Permits permits_;
};

}  // namespace envd::bridge
