// Idempotency-Key. A key is kept in the records of the sandboxes that its call made, so it lasts as long as they do.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bridge/lifecycle/fleet.hpp"

namespace envd::bridge {

// `source_id` is the sandbox that is forked, if any.
Idempotency identify(std::string key, std::string_view source_id, const JsonObject& body);

class IdempotencyKeys {
 public:
  // Other calls with the same key wait for as long as this lives.
  struct Claim {
    std::shared_ptr<Mutex> queue;
    std::optional<Mutex::Lock> turn;
    std::vector<SandboxPtr> earlier;  // what the same call has made already, oldest first
  };

  explicit IdempotencyKeys(const Fleet& fleet) : fleet_(fleet) {}

  // Fails if another call has used the key. With no key, nothing is claimed.
  Task<Result<Claim>> claim(std::string team, Idempotency call);

 private:
  const Fleet& fleet_;
  std::map<std::pair<std::string, std::string>, std::weak_ptr<Mutex>> queues_;  // by team and key
};

}  // namespace envd::bridge
