#include "bridge/guest/usage.hpp"

#include "rpc/json_object.hpp"

namespace envd::bridge {

Task<Result<Usage>> sample_usage(Guest& guest, std::string token, Duration limit) {
  CO_TRY_LET(answer, co_await guest.ask("GET", "/metrics", token, "", limit));
  if (answer.head.status != 200) co_return fail(Code::internal, "it answered {}", answer.head.status);
  Usage usage{.time = Timestamp::now().seconds};
  CO_TRY(from_plain_json(answer.body, usage));
  co_return usage;
}

}  // namespace envd::bridge
