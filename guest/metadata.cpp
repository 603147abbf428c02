#include "guest/metadata.hpp"

#include "base/loop.hpp"
#include "rpc/codec/codec.hpp"
#include "rpc/http/client.hpp"

namespace envd::guest {
namespace {

constexpr Duration timeout = 5s;
constexpr std::size_t largest_answer = 1 << 20;

Task<Result<std::string>> ask(http::RequestHead head) {
  const Address service{.host = metadata_ip, .port = 80};
  head.headers.add("Host", metadata_ip);
  CO_TRY_LET(client, co_await http::Client::open(service, timeout));
  CO_TRY_LET(answer, co_await client->fetch(std::move(head), "", largest_answer));
  if (answer.head.status != 200) co_return fail(Code::unavailable, "status {}", answer.head.status);
  co_return std::move(answer.body);
}

Task<Result<Metadata>> fetch_with_session_token() {
  http::RequestHead login{"PUT", "/latest/api/token"};
  login.headers.add("X-metadata-token-ttl-seconds", "60");
  CO_TRY_LET(session, co_await ask(std::move(login)));

  http::RequestHead query{"GET", "/"};
  query.headers.add("X-metadata-token", session);
  query.headers.add("Accept", "application/json");
  CO_TRY_LET(document, co_await ask(std::move(query)));
  Metadata metadata;
  CO_TRY(decode_json(document, metadata));
  co_return metadata;
}

}  // namespace

Task<Result<Metadata>> fetch_metadata() {
  auto outcome = co_await within(timeout, fetch_with_session_token());
  if (!outcome) outcome.emplace(fail(Code::deadline_exceeded, "no answer"));
  if (!*outcome) co_return outcome->error().with_context("the metadata service");
  co_return std::move(*outcome);
}

}  // namespace envd::guest
