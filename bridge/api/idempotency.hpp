// Idempotency-Key handling. A key is stored in the records of the sandboxes that it created, and ends with them.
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
  // A lock on one key: other calls with the same key wait until it is destroyed.
  struct Claim {
    std::shared_ptr<Mutex> queue;
    std::optional<Mutex::Lock> turn;
    std::vector<SandboxPtr> earlier;  // sandboxes already created with this key, oldest first
  };

  explicit IdempotencyKeys(const Fleet& fleet) : fleet_(fleet) {}

  // Fails if the key was used with a different request. An empty key locks nothing.
  Task<Result<Claim>> claim(std::string team, Idempotency call);

 private:
  const Fleet& fleet_;
  std::map<std::pair<std::string, std::string>, std::weak_ptr<Mutex>> queues_;  // by team and key
};

}  // namespace envd::bridge
