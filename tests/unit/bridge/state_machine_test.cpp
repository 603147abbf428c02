#include "bridge/lifecycle/state_machine.hpp"

#include <catch2/catch.hpp>

using namespace envd;
using namespace envd::bridge;

namespace {

using Steps = std::vector<Step>;

// Runs requests with no I/O, at times of the test's choosing.
struct Script {
  // The steps that were taken. `failing` fails, and all others succeed.
  Steps run(const Request& request, std::int64_t now, Step failing = Step::none) {
    const Result<Transition> first = decide(record, request, {now, 0});
    REQUIRE(first);
    Steps steps;
    for (Transition next = *first;; next = advance(record, outcome_of(steps.back(), failing), {now, 0})) {
      record = next.record;
      if (next.act) steps.push_back(record.intent.step);
      if (!next.act || record.intent.step == Step::forget) return steps;
    }
  }

  static Outcome outcome_of(Step step, Step failing) {
    if (step == failing) return Error(Code::internal, "no");
    if (step == Step::create) return Launched{"unix:///guest"};
    if (step == Step::initialize) return outcome::Initialized{"1.0.0"};
    if (step == Step::resume) return GuestStatus();
    return outcome::Done();
  }

  std::int64_t end() const { return fixed_end(record).value_or(Timestamp{never, 0}).seconds; }

  SandboxRecord record{.id = "a"};
};

}  // namespace

TEST_CASE_METHOD(Script, "each request takes its steps in order") {
  CHECK(run(request::Create(), 0) == Steps{Step::create, Step::initialize});
  CHECK(run(request::Snapshot{"s"}, 0) == Steps{Step::freeze, Step::snapshot, Step::initialize});
  CHECK(run(request::RollBack{{.id = "s"}}, 0) == Steps{Step::clear, Step::create, Step::initialize});
  CHECK(run(request::Pause(), 0) == Steps{Step::pause});
  CHECK(run(request::Wake(), 0) == Steps{Step::resume, Step::initialize});
  CHECK(record.settled());
  CHECK(run(request::Kill(), 0) == Steps{Step::kill, Step::forget});
}

TEST_CASE_METHOD(Script, "a failed step is undone, since it may have had its effect") {
  run(request::Create(), 0);
  CHECK(run(request::Pause(), 0, Step::pause) == Steps{Step::pause, Step::resume, Step::initialize});
  CHECK(record.state == State::running);
  run(request::Pause(), 0);
  CHECK(run(request::Resume(), 0, Step::initialize) == Steps{Step::resume, Step::initialize, Step::pause});
  CHECK(record.state == State::paused);
}

TEST_CASE_METHOD(Script, "what a resume asks for holds only if it succeeds") {
  run(request::Create(), 0);
  run(request::Pause(), 0);
  run(request::Resume{.auto_pause = true}, 0, Step::resume);
  CHECK_FALSE(record.policy.auto_pause);
  run(request::Resume{.auto_pause = true}, 0);
  CHECK(record.policy.auto_pause);
}

TEST_CASE_METHOD(Script, "a registered address is dialled only when its owner asks: another guest may have it by now") {
  run(request::Register{.address = "unix:///guest", .access_token = "first"}, 0);
  const request::Register again{.address = "unix:///guest", .access_token = "second"};
  SECTION("after a failure") { CHECK(run(again, 0, Step::reregister) == Steps{Step::reregister}); }
  SECTION("after a crash") { record = decide(record, again, {})->record; }
  CHECK(run(request::Recover(), 0).empty());
  CHECK((record.settled() && record.access.access_token == "first"));
}

TEST_CASE_METHOD(Script, "every end has its reason") {
  const auto [request, reason] = GENERATE(table<Request, EndReason>({
      {request::Kill(), EndReason::killed},
      {request::Expire(), EndReason::timeout},
      {request::Reconcile{{.state = GuestStatus::State::exited}}, EndReason::crashed},
  }));
  run(request::Create(), 0);
  run(request, 7);
  CHECK(record.end.value_or(End()).time.seconds == 7);
  CHECK(record.end.value_or(End()).reason == reason);
}

TEST_CASE_METHOD(Script, "a guest that does not come up has failed to boot, and is killed") {
  CHECK(run(request::Create(), 0, Step::initialize) == Steps{Step::create, Step::initialize, Step::kill, Step::forget});
  CHECK(record.end.value_or(End()).reason == EndReason::failed_to_boot);
}

TEST_CASE_METHOD(Script, "a resume grants the first timeout again, and five minutes at least") {
  const auto [timeout, expected] = GENERATE(table<std::int64_t, std::int64_t>({{3600, 8600}, {2, 5300}, {-1, -1}}));
  run(request::Create{{timeout}}, 0);
  run(request::Pause(), 1);
  run(request::Wake(), 5000);
  CHECK(end() == expected);
}

TEST_CASE_METHOD(Script, "a paused retention counts from the pause, or from when it was set") {
  record.policy.paused_retention = 100;
  run(request::Create(), 0);
  run(request::Pause(), 10);
  CHECK(end() == 110);
  run(request::Update{.paused_retention = 2}, 50);
  CHECK(end() == 52);
}

TEST_CASE_METHOD(Script, "connecting never shortens a life, fixed or idle") {
  const bool idle = GENERATE(false, true);
  run(request::Create{{100, idle}}, 0);
  run(request::Connect{Timeout{5, idle}}, 0);
  CHECK((idle ? record.policy.idle_timeout : end()) == 100);
  run(request::Connect{Timeout{500, idle}}, 0);
  CHECK((idle ? record.policy.idle_timeout : end()) == 500);
}
