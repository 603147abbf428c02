// The sandbox API over HTTP: the key, the route table, and errors in the form that SDKs expect.
#pragma once

#include <string>

#include "bridge/api/call.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge {

class Api {
 public:
  Api(Services services, Operations& operations, std::string key)
      : services_(std::move(services)), operations_(operations), key_(std::move(key)) {}

  Task<> serve(http::Exchange& exchange);

 private:
  Task<Result<Reply>> dispatch(http::Exchange& exchange);

  Services services_;
  Operations& operations_;
  std::string key_;
};

}  // namespace envd::bridge
