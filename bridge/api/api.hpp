// The sandbox API over HTTP: the key, the route table, and errors in the form that SDKs expect.
#pragma once

#include <string>

#include "bridge/api/call.hpp"
#include "bridge/api/domain.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge {

struct ApiOptions {
  std::string key;
  Dialect dialect = Dialect::e2b;
  bool encrypted = false;
};

class Api {
 public:
  Api(Services services, Operations& operations, const DomainHints& domain, ApiOptions options)
      : services_(services), operations_(operations), domain_(domain), options_(std::move(options)) {}

  Task<> serve(http::Exchange& exchange);
  // Under way. A transfer is of a file, and may take any time.
  std::size_t calls() const { return calls_; }
  std::size_t transfers() const { return transfers_; }

 private:
  Task<Result<Reply>> dispatch(http::Exchange& exchange);

  Services services_;
  Operations& operations_;
  const DomainHints& domain_;
  ApiOptions options_;
  std::size_t calls_ = 0;
  std::size_t transfers_ = 0;
};

}  // namespace envd::bridge
