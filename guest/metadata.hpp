// Firecracker's metadata service (MMDS, version 2), as E2B's orchestrator fills it.
#pragma once

#include <string>

#include "base/fields.hpp"
#include "base/result.hpp"
#include "base/task.hpp"

namespace envd::guest {

inline constexpr const char* metadata_ip = "169.254.169.254";

struct Metadata {
  std::string sandbox_id;
  std::string template_id;
  std::string log_url;
  std::string token_sha512;  // in hex

  void describe(Fields& f) {
    f.add(1, "instanceID", sandbox_id).add(2, "envID", template_id);
    f.add(3, "address", log_url).add(4, "accessTokenHash", token_sha512);
  }
};

// One attempt, with a timeout.
Task<Result<Metadata>> fetch_metadata();

}  // namespace envd::guest
