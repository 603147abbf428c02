#include "bridge/api/idempotency.hpp"

#include <algorithm>

#include "base/secret.hpp"

namespace envd::bridge {

Idempotency identify(std::string key, std::string_view source_id, const JsonObject& body) {
  if (key.empty()) return {};
  return {std::move(key), to_hex(sha256(fmt::format("{} {}", source_id, body.canonical_text())))};
}

Task<Result<IdempotencyKeys::Claim>> IdempotencyKeys::claim(std::string team, Idempotency call) {
  Claim claim;
  if (call.key.empty()) co_return std::move(claim);
  std::erase_if(queues_, [](const auto& entry) { return entry.second.expired(); });
  claim.queue = queues_[{team, call.key}].lock();
  if (!claim.queue) queues_[{team, call.key}] = claim.queue = std::make_shared<Mutex>();
  Mutex::Lock turn = co_await claim.queue->lock();
  claim.turn.emplace(std::move(turn));

  claim.earlier = fleet_.listing().made_with(team, call.key);
  for (const SandboxPtr& sandbox : claim.earlier) {
    const Idempotency& made_by = sandbox->record().idempotency;
    if (!made_by.request_hash.empty() && made_by.request_hash != call.request_hash) {
      co_return fail(Code::already_exists, "this Idempotency-Key was used with another request");
    }
  }
  co_return std::move(claim);
}

}  // namespace envd::bridge
