// The sandbox API over HTTP: checks keys, routes each call to a handler or a node, and formats errors as SDKs expect.
#pragma once

#include "bridge/api/domain.hpp"
#include "bridge/api/routes.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge {

struct ApiOptions {
  Dialect dialect = Dialect::e2b;
  bool encrypted = false;
};

class Api {
 public:
  // `locator` is null outside a cluster.
  Api(Services services, const Keys& keys, Locator* locator, Operations& operations, const DomainHints& domain,
      ApiOptions options);

  // `is_from_peer` means that the caller has verified that another node sent the request.
  Task<> serve(http::Exchange& exchange, bool is_from_peer);

  // Calls and file transfers in progress. A transfer may take any amount of time.
  std::size_t calls() const { return calls_; }
  std::size_t transfers() const { return transfers_; }

 private:
  Task<Result<>> dispatch(http::Exchange& exchange, bool is_from_peer);
  Task<Result<>> receive_upload(http::Exchange& exchange, bool is_from_peer);
  Task<NodePtr> node_for(const Match& match);
  Task<Result<std::unique_ptr<Call>>> read_call(http::Exchange& exchange, const Match& match, bool is_from_peer);

  Services services_;
  const Keys& keys_;
  Locator* locator_;
  Operations& operations_;
  const DomainHints& domain_;
  ApiOptions options_;
  std::size_t calls_ = 0;
  std::size_t transfers_ = 0;
};

}  // namespace envd::bridge
