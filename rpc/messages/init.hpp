// The body of POST /init, as the bridge and the launchers send it.
#pragma once

#include "base/secret.hpp"
#include "rpc/messages/launcher.hpp"

namespace envd {

struct InitBody {
  std::string token;
  GuestSettings settings;
  std::string hostname;
  std::optional<Timestamp> time;
  std::string entropy = random_bytes(64);

  void describe(Fields& f) {
    settings.describe(f.add("accessToken", token));
    f.sparse("hostname", hostname).bytes(0, "entropy", entropy).add("timestamp", time);
  }
};

}  // namespace envd
