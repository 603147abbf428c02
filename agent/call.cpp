#include "agent/call.hpp"

#include "agent/dialects/seacloud.hpp"
#include "base/budget.hpp"
#include "base/text.hpp"

namespace envd::agent {

Result<User> Call::user() const {
  if (named_user) return *named_user;
  return agent.sandbox.find_user(seacloud::implied_user(*this));
}

Task<Result<>> Call::read_json(MessageRef message) {
  Charge charge;
  co_return co_await read_json(message, agent.options.limits.message.size, &charge);
}

Task<Result<>> Call::read_json(MessageRef message, std::size_t limit, Charge* charge) {
  CO_TRY_LET(body, co_await exchange.read_whole_body(limit, charge));
  if (trim(strip_bom(body)).empty()) co_return {};
  co_return decode_json(body, message, agent.options.limits.message.json_depth);
}

void Call::respond_json(MessageRef message) { exchange.respond_json(200, to_json(message, plain_json)); }

}  // namespace envd::agent
