#include "launcher/microvm/fetch.hpp"

#include "base/loop.hpp"

namespace envd::launcher {
namespace {

constexpr std::size_t longest_answer = 64 << 10;

Task<Result<http::Response>> connect_and_fetch(Address address, http::RequestHead head, std::string body,
                                               Duration limit) {
  CO_TRY_LET(client, co_await http::Client::open(std::move(address), limit));
  co_return co_await client->fetch(std::move(head), body, longest_answer);
}

}  // namespace

Task<Result<http::Response>> fetch(Address address, http::RequestHead head, std::string body, Duration limit) {
  if (!body.empty()) head.headers.set("Content-Type", "application/json");
  auto answer = co_await within(limit, connect_and_fetch(std::move(address), std::move(head), std::move(body), limit));
  if (!answer) co_return fail(Code::deadline_exceeded, "no answer in {} ms", to_millis(limit));
  co_return std::move(*answer);
}

}  // namespace envd::launcher
