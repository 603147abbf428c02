#include "bridge/lifecycle/state_format.hpp"

#include <catch2/catch.hpp>

using namespace envd;
using namespace envd::bridge;

namespace {

// A state file as release 1.0 wrote it. Later releases must go on reading this.
constexpr std::string_view version_1 =
    R"({"version":1,"sandboxID":"a-1","state":"paused","launched":true,"address":"hvsock:///run/v.sock:49983",)"
    R"("accessToken":"t","trafficToken":"u","envdVersion":"0.6.11","templateID":"base","idempotencyKey":"k",)"
    R"("metadata":{"m":"\n"},"envVars":{"E":"1"},"defaultUser":"user","defaultWorkdir":"/w","cpuCount":2,)"
    R"("memoryMB":512,"diskSizeMB":9,"allowPublicTraffic":true,"maskRequestHost":"h","idleTimeout":5,)"
    R"("pausedRetentionSeconds":6,"autoPause":true,"autoResume":true,"startedAt":"2026-01-01T00:00:00.123456789Z",)"
    R"("endAt":"2026-01-02T00:00:00Z","pausedAt":"2026-01-01T12:00:00Z"})"
    "\n";

}  // namespace

TEST_CASE("every field of a state file is read and written back") {
  SandboxRecord record;
  REQUIRE(from_state_file(version_1, record));
  CHECK(to_state_file(record).starts_with(version_1.substr(0, version_1.size() - 2)));
  CHECK(record.settled());
  CHECK(record.team == operator_team);
  CHECK(record.retained_since == record.paused_at);
}

TEST_CASE("an intent and an end outlast a restart") {
  SandboxRecord record;
  REQUIRE(from_state_file(version_1, record));
  record.team = "team";
  record.idempotency.request_hash = "hash";
  record.policy.lifetime = 3600;
  record.access.https_ports = {443, 8443};
  record.running_since = record.retained_since = Timestamp{5, 0};
  record.intent = {Step::clear, "origin", "snapshot", "token"};
  record.end = End{EndReason::crashed, "why", {6, 0}};
  SandboxRecord again;
  REQUIRE(from_state_file(to_state_file(record), again));
  CHECK((again == record));
}

TEST_CASE("a state file that was cut anywhere is damaged") {
  for (std::size_t size = 0; size < version_1.size() - 1; ++size) {
    SandboxRecord record;
    const Result<> outcome = from_state_file(version_1.substr(0, size), record);
    REQUIRE_FALSE(outcome);
    REQUIRE(outcome.error().code == Code::invalid_argument);
  }
}

TEST_CASE("a field that nothing read is named, unless it asks for nothing") {
  auto body = JsonObject::parse(R"({"a":null,"c":[],"d":{"e":""},"net":{"known":1,"rules":[1]}})");
  REQUIRE(body);
  CHECK(body->first_unread() == "net");
  std::int64_t known = 0;
  body->object("net").read("known", known);
  CHECK(body->first_unread() == "net.rules");
  CHECK(JsonObject::parse(R"({"allowed":false})")->first_unread() == "allowed");
}
