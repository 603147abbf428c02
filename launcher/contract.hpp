// How the bridge calls a launcher: a verb, one JSON object in, one JSON object out.
//
// An error's code picks the status: invalid_argument is 400, not_found 404, already_exists 409, unimplemented 501.
// A full disk is 507. All else is 500, and so is any other failed system call, since the bridge takes a 404 to mean
// that the guest is gone.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/flags.hpp"
#include "base/json_writer.hpp"
#include "base/result.hpp"
#include "rpc/json_object.hpp"

namespace envd::launcher {

// The bridge's object. Its values become paths and kernel arguments, so each is checked.
class Request {
 public:
  explicit Request(JsonObject fields) : fields_(std::move(fields)) {}

  Result<std::string> sandbox_id() { return name("sandboxID"); }
  Result<std::string> snapshot_id() { return name("snapshotID"); }
  bool names_snapshot();
  Result<std::string> template_id(const std::vector<std::string>& known);
  // Empty if there is none.
  Result<std::string> template_directory() { return text("templateDirectory"); }
  // Empty outside a cluster.
  Result<std::string> shared_directory();
  Result<std::string> path();
  // Leaves `target` alone if the field is absent or 0.
  Result<> read_count(std::string_view key, std::int64_t& target);
  // Empty if there is none.
  Result<std::string> token_hash();
  // Whether the caller takes over an agent by the `previousAccessToken` of the answer.
  Result<bool> rotates_token() { return flag("rotatesToken", false); }
  Result<bool> keeps_memory() { return flag("memory", true); }
  // Empty if the bridge gives guests no network.
  Result<std::string> egress_certificate() { return text("egressCertificate"); }

 private:
  Result<bool> flag(std::string_view key, bool fallback);
  Result<std::string> text(std::string_view key);
  Result<std::string> name(std::string_view key);

  JsonObject fields_;
};

struct Verb {
  std::string_view name;
  // Adds members to the answer, whose object is already open.
  Result<> (*run)(Request& request, JsonWriter& answer);
};

struct Launcher {
  std::string_view name;
  std::span<const Verb> verbs;  // `capabilities` is made from these
  bool can_drop_memory = false;
};

// Answers one call, and gives the exit code.
int serve(const Launcher& launcher, Arguments arguments);

// The parts of answers that every launcher gives.

struct Size {
  std::int64_t cpu_count = 0;
  std::int64_t memory_mb = 0;
  std::int64_t disk_mb = 0;
};
void write_size(JsonWriter& answer, const Size& size);

struct ListedTemplate {
  std::string id;
  std::vector<std::string> aliases;
  Size size;
  std::string build_id;
  std::string directory;
  std::optional<Timestamp> built_at;
};
void write_templates(JsonWriter& answer, const std::vector<ListedTemplate>& templates);

struct GuestStatus {
  enum class State { running, paused, exited };
  State state = State::running;
  std::string reason;   // only when exited
  std::string console;  // likewise
};
void write_status(JsonWriter& answer, const GuestStatus& status);

// The value of an environment variable, or `fallback` if it is unset or empty.
std::string setting(const char* variable, std::string_view fallback = {});
// A line on stderr, which the bridge logs.
void warn(std::string_view message);

}  // namespace envd::launcher
