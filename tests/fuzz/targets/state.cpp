// State files: whatever is loaded can be saved, and loads again as the same.
#include "agent/machine/saved_state.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/lifecycle/sandbox.hpp"
#include "bridge/lifecycle/state_format.hpp"
#include "bridge/lifecycle/state_machine.hpp"
#include "fuzz.hpp"
#include "guest/files.hpp"
#include "jail.hpp"

namespace envd::fuzz {
namespace {

template <class Record>
void check_saved(const Record& record) {
  const std::string saved = bridge::to_state_file(record);
  Record again;
  const Result<> loaded = bridge::from_state_file(saved, again);
  REQUIRE_SAME(loaded ? bridge::to_state_file(again) : loaded.error().message, saved);
}

// No time or timeout in the record may overflow the clocks.
void check_deadline(const bridge::SandboxRecord& record) {
  const bridge::Sandbox sandbox(record);
  REQUIRE(sandbox.end_time().has_value() == (sandbox.deadline() != TimePoint::max()));
}

void check_sandbox_file(std::string_view text) {
  bridge::SandboxRecord record;
  if (!bridge::from_state_file(text, record)) return;
  check_saved(record);
  check_deadline(record);
  const auto woken = bridge::decide(record, bridge::request::Wake(), Timestamp::now());
  if (!woken || !woken->act) return;
  const auto resumed = bridge::advance(woken->record, GuestStatus(), Timestamp::now());
  check_deadline(bridge::advance(resumed.record, bridge::outcome::Initialized(), Timestamp::now()).record);
}

void check_snapshot_file(std::string_view text) {
  if (bridge::SnapshotRecord record; bridge::from_state_file(text, record)) check_saved(record);
}

// What an API call may put into a record must not make its file unreadable.
void check_creation(std::string_view text) {
  auto body = JsonObject::parse(text);
  if (!body) return;
  auto creation = bridge::read_creation(*body, static_cast<bridge::Dialect>(text.size() % 3));
  if (!creation) return;
  bridge::SandboxRecord& record = creation->record;
  record.id = record.access.access_token = record.access.traffic_token = "a";
  check_saved(record);
}

void check_agent_file(std::string_view text) {
  const Jail jail;
  const std::string path = guest::run_path("state");
  const auto load_and_save = [&]() -> Result<std::string> {
    agent::Sandbox sandbox;
    bool start_command_ran = false;
    TRY(agent::restore_state(sandbox, start_command_ran));
    REQUIRE(agent::save_state(sandbox, start_command_ran));
    return read_file(path);
  };
  REQUIRE(guest::put_file(path, text, 0600));
  const auto saved = load_and_save();
  if (!saved) return;
  const auto again = load_and_save();
  REQUIRE_SAME(again ? *again : again.error().message, *saved);
}

constexpr std::array state_checks{check_sandbox_file, check_snapshot_file, check_creation, check_agent_file};

// The first byte, from '0', chooses the kind of file.
void check_state(std::string_view input) {
  if (!input.empty()) state_checks[input[0] & 3](input.substr(1));
}

const Target state_target("state", check_state);

}  // namespace
}  // namespace envd::fuzz
