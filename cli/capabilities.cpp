#include "cli/capabilities.hpp"

#include "rpc/codec/codec.hpp"

namespace envd::cli {

Task<Result<Capabilities>> fetch_capabilities(Remote& remote) {
  CO_TRY_LET(body, co_await remote.get("/capabilities"));
  Capabilities capabilities;
  const Result<> decoded = decode_json(body, capabilities);
  if (!decoded) co_return decoded.error().with_context("the answer to /capabilities");
  co_return capabilities;
}

}  // namespace envd::cli
