// The real Fleet and Snapshots take random calls in a fake world, fail or crash at any action, and recover.
#include <random>
#include <set>

#include "base/log.hpp"
#include "base/loop.hpp"
#include "bridge/fake_world.hpp"
#include "bridge/lifecycle/snapshots.hpp"

namespace envd::bridge::fake {
namespace {

// One run of the bridge's process. Destroying it simulates a crash.
struct Process {
  Process(World& world, Duration retry_interval)
      : events(world, 1 << 20),
        parts{registry, world, world, world, events, operations, admission, logs, commands},
        fleet(parts, {.ready_timeout = 1h, .guest_timeout = 1h, .retry_interval = retry_interval}),
        snapshots(fleet, parts, retry_interval) {
    CHECK(fleet.recover());
    CHECK(snapshots.recover());
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { operations.abandon(); }

  Registry registry;
  Admission admission{{.sandboxes = 100, .free_memory = 0}, ""};
  SandboxLogs logs{1 << 20};
  CommandCollector commands{logs};
  EventLog events;
  Operations operations;
  FleetParts parts;
  Fleet fleet;
  Snapshots snapshots;
};

// What the API's responses so far guarantee about a sandbox.
struct Promise {
  bool may_end = false;
  bool rolled_back = false;
  std::optional<State> state;
  std::size_t calls = 0;  // that have begun
  std::size_t open_calls = 0;
};

class Trial {
 public:
  // With odd seeds, what has failed is tried again at once. With even ones it is left to later calls and a restart.
  explicit Trial(unsigned seed) : random_(seed), retry_interval_(seed % 2 ? 0h : 1h) {}

  World world;

  Task<> run(int rounds) {
    restart();
    for (int round = 0; round < rounds; ++round) {
      for (auto calls = 1 + random_() % 3; calls > 0; --calls) (void)process_->operations.start(random_call());
      co_await until_quiet();
    }

    world.fault_at = [](std::size_t) { return Fault::none; };
    if (retry_interval_ > 0h) restart();
    for (const TimePoint limit = Clock::now() + 20s; !is_settled() && Clock::now() < limit;) {
      co_await until_quiet();
      co_await notice_exits();
      co_await sleep_for(0s);
    }
    co_await until_quiet();
    const auto to_repeat = unanswered_;
    for (const auto& [id, token] : to_repeat) (void)co_await rotate_token(id);
    check();
  }

 private:
  void restart() {
    process_.reset();
    world.crashed = false;
    for (auto& [id, promise] : promises_) promise.open_calls = 0;
    process_.emplace(world, retry_interval_);
  }

  Task<> until_quiet() {
    while (true) {
      if (!world.crashed) co_await first_of(process_->operations.until_idle(), world.crash.next());
      if (!world.crashed) co_return;
      restart();
    }
  }

  bool has_exited(const std::string& id) { return world.status_of(id).state == GuestStatus::State::exited; }

  // Reports exited guests now, since the fleet's own periodic check would take hours.
  Task<> notice_exits() {
    for (const std::string& id : ids_) {
      const Request request = request::Reconcile{world.status_of(id)};
      if (promises_[id].may_end && has_exited(id)) (void)co_await process_->fleet.apply(id, request);
    }
  }

  bool is_settled() {
    const auto is_sound = [&](const auto& entry) {
      return !entry.second->needs_recovery() && !has_exited(entry.first);
    };
    return std::ranges::all_of(process_->fleet.all(), is_sound) &&
           world.snapshot_files.size() == process_->snapshots.all().size();
  }

  const std::string& any_of(const std::vector<std::string>& ids) { return ids.at(random_() % ids.size()); }

  void note_made(const Result<SandboxPtr>& sandbox) {
    if (!sandbox) return;
    ids_.push_back((*sandbox)->id());
    promises_[ids_.back()] = {.state = State::running};
  }

  Task<Result<>> random_call() {
    const auto choice = ids_.empty() ? 0 : random_() % 16;
    const std::string id = ids_.empty() ? "" : any_of(ids_);
    const std::string snapshot = snapshot_ids_.empty() ? "none" : any_of(snapshot_ids_);
    switch (choice) {
      case 0: return create();
      case 1: return random_() % 2 ? create() : create_through_pool();
      case 2: return register_new();
      case 3: return rotate_token(id);
      case 4:
      case 5: return change(id, request::Pause{.keep_memory = choice == 4}, State::paused);
      case 6: return change(id, request::Resume(), State::running);
      case 7: return change(id, request::Connect(), State::running);
      case 8: return change(id, request::Update{.public_traffic = true}, std::nullopt);
      case 9: return random_() % 2 ? end(id, request::Kill()) : end(id, request::Expire());
      case 10: return lose_guest(id);
      case 11: return take_snapshot(id);
      case 12: return fork(id);
      case 13: return restore(snapshot);
      case 14: return roll_back(id, snapshot);
      default: return random_() % 2 ? take_snapshot(id) : remove_snapshot(snapshot);
    }
  }

  Task<Result<>> create() {
    const SandboxRecord record{.policy = {.auto_pause = random_() % 2 == 0}};
    const request::Create request;
    note_made(co_await process_->fleet.create(record, request));
    co_return {};
  }

  Task<Result<>> create_through_pool() {
    const SandboxRecord record{.pooled = true};
    const request::Claim claim{.wanted = {.settings = {.default_user = random_() % 2 ? "root" : ""}}};
    CO_TRY_LET(pooled, co_await process_->fleet.create(record, claim.creation));
    CHECK_FALSE(process_->fleet.find(pooled->id()));
    const Result<SandboxPtr> claimed = co_await process_->fleet.claim(pooled, claim, Admission::Reservation());
    note_made(claimed);
    if (!claimed) (void)co_await process_->fleet.discard(pooled);
    const Result<SandboxPtr> again = co_await process_->fleet.claim(pooled, claim, Admission::Reservation());
    CHECK_FALSE(again);
    co_return {};
  }

  Task<Result<>> register_new() {
    const request::Register request{.address = world.new_address()};
    const std::string id = fmt::format("own-{}", ++registrations_);
    world.guests[id] = {.address = request.address, .launched = false};
    CO_TRY_LET(change, co_await process_->fleet.put(id, std::string(operator_team), request, 1h));
    note_made(change.sandbox);
    co_return {};
  }

  Task<Result<>> rotate_token(std::string id) {
    // Skipped if another call on this id is in flight, since the put could then be a first registration.
    CO_TRY_LET(sandbox, process_->fleet.find(id));
    if (promises_[id].open_calls > 0 || promises_[id].may_end || promises_[id].rolled_back) co_return {};
    const std::string token = fmt::format("token-{}", ++registrations_);
    if (!sandbox->record().launched) unanswered_.try_emplace(id, token);
    const request::Register request{.address = sandbox->record().address,
                                    .access_token = unanswered_.contains(id) ? unanswered_[id] : token};
    ++promises_[id].open_calls;
    const Result<Change> rotated = co_await process_->fleet.put(id, std::string(operator_team), request, 1h);
    --promises_[id].open_calls;
    if (rotated) unanswered_.erase(id);
    co_return {};
  }

  // The outcome is recorded as a Promise only if no other call on the sandbox overlapped this one.
  Task<Result<>> change(std::string id, Request request, std::optional<State> state) {
    Promise& promise = promises_[id];
    const std::size_t number = ++promise.calls;
    const bool is_alone = promise.open_calls++ == 0;
    promise.state.reset();
    const Result<Change> changed = co_await process_->fleet.apply(id, request);
    --promise.open_calls;
    if (changed && is_alone && promise.calls == number) promise.state = state;
    co_return {};
  }

  Task<Result<>> end(const std::string& id, const Request& request) {
    promises_[id].may_end = true;
    return change(id, request, std::nullopt);
  }

  Task<Result<>> lose_guest(std::string id) {
    if (!world.guests.contains(id) || !world.guests[id].launched) co_return {};
    world.guests[id].exited = promises_[id].may_end = true;
    co_return {};
  }

  Task<Result<>> take_snapshot(std::string id) {
    CO_TRY_LET(snapshot, co_await process_->snapshots.take(id, "name"));
    snapshot_ids_.push_back(snapshot.id);
    kept_snapshots_.insert(snapshot.id);
    co_return {};
  }

  Task<Result<>> remove_snapshot(std::string id) {
    kept_snapshots_.erase(id);
    CO_TRY(co_await process_->snapshots.remove(id));
    co_return {};
  }

  Task<Result<>> fork(std::string id) {
    const ForkRequest request{.count = 2};
    CO_TRY_LET(copies, co_await process_->snapshots.fork(id, request));
    for (const Result<SandboxPtr>& copy : copies) note_made(copy);
    co_return {};
  }

  Task<Result<>> restore(std::string snapshot) {
    const SandboxRecord record;
    const Timeout timeout;
    const request::Create creation{timeout};
    note_made(co_await process_->snapshots.restore(snapshot, record, creation));
    co_return {};
  }

  Task<Result<>> roll_back(std::string id, std::string snapshot) {
    promises_[id].rolled_back = true;
    co_return co_await process_->snapshots.roll_back(id, snapshot);
  }

  void check() {
    INFO(join(world.history, "\n"));
    check_no_guest_is_leaked();
    check_no_sandbox_is_lost();
    check_records_are_true();
    check_snapshots();
  }

  void check_no_guest_is_leaked() {
    for (const auto& [id, guest] : world.guests) {
      if (guest.launched && !process_->fleet.find(id)) FAIL(id + " was leaked");
    }
  }

  void check_no_sandbox_is_lost() {
    for (const auto& [id, promise] : promises_) {
      INFO(id);
      if (const Result<SandboxPtr> sandbox = process_->fleet.find(id)) {
        if (promise.state) REQUIRE((*sandbox)->record().state == *promise.state);
        continue;
      }
      // A rollback kills the old guest before the new one can fail to start. A crash alone must not lose the sandbox.
      REQUIRE((promise.may_end || (promise.rolled_back && world.failures > 0)));
      std::size_t ends = 0;
      for (const LoggedEvent& event : process_->events.entries()) {
        ends += event.sandbox_id == id && event.type == EventType::killed;
      }
      REQUIRE(ends >= 1);
      if (world.failures == 0) REQUIRE(ends == 1);
    }
  }

  void check_records_are_true() {
    REQUIRE(world.sandbox_files.size() == process_->fleet.all().size());
    for (const auto& [id, text] : world.sandbox_files) {
      INFO(text);
      REQUIRE((process_->fleet.find(id) && !has_exited(id)));
      const SandboxRecord& record = process_->fleet.all().at(id)->record();
      const Vm& guest = world.guests.at(id);
      REQUIRE(to_state_file(record) == text);
      REQUIRE(record.settled());
      REQUIRE(guest.paused == (record.state == State::paused));
      const bool awaits_resume = guest.paused && guest.token == record.intent.other_token;
      if (!unanswered_.contains(id) && !awaits_resume) REQUIRE(guest.token == record.access.access_token);
      REQUIRE((guest.paused || !guest.frozen));
      const EndpointPtr endpoint = process_->registry.find(id);
      REQUIRE((endpoint && endpoint->access() == record.access));
      REQUIRE((endpoint->guest() ? endpoint->guest()->address().to_string() : "") ==
              (guest.paused ? "" : guest.address));
    }
  }

  void check_snapshots() {
    for (const std::string& id : kept_snapshots_) REQUIRE(process_->snapshots.find(id));
    REQUIRE(world.snapshot_files.size() == process_->snapshots.all().size());
    for (const auto& [id, saved] : world.snapshots) {
      REQUIRE(process_->snapshots.find(id));
      REQUIRE(process_->snapshots.find(id)->access_token == saved.token);
    }
    // A deletion goes ahead even if its intent cannot be saved, and a crash may then list what is gone.
    if (world.failures == 0) REQUIRE(world.snapshots.size() == world.snapshot_files.size());
  }

  std::mt19937 random_;
  Duration retry_interval_;
  std::vector<std::string> ids_;
  std::vector<std::string> snapshot_ids_;
  std::map<std::string, Promise> promises_;
  std::set<std::string> kept_snapshots_;
  // Unacknowledged tokens, by id. The owner of a registered guest must repeat a rotation until it gets a response.
  std::map<std::string, std::string> unanswered_;
  int registrations_ = 0;
  std::optional<Process> process_;
};

struct QuietLog {
  QuietLog() { log::set_level(log::Level::error); }
  QuietLog(const QuietLog&) = delete;
  QuietLog& operator=(const QuietLog&) = delete;
  ~QuietLog() { log::set_level(log::Level::info); }
};

constexpr std::array faults = {Fault::fail_before, Fault::fail_after, Fault::throw_after, Fault::crash_before,
                               Fault::crash_after};

}  // namespace

TEST_CASE_METHOD(QuietLog, "a failure or a crash at any one action leaks no guest and loses no sandbox") {
  constexpr int rounds = 7;
  for (unsigned seed = 0; seed < 4; ++seed) {
    Trial sound(seed);
    run_loop(sound.run(rounds));
    for (std::size_t action = 0; action < sound.world.history.size(); ++action) {
      for (const Fault fault : faults) {
        CAPTURE(seed, action, fault);
        Trial trial(seed);
        trial.world.fault_at = [=](std::size_t now) { return now == action ? fault : Fault::none; };
        run_loop(trial.run(rounds));
      }
    }
  }
}

TEST_CASE_METHOD(QuietLog, "nor do many, during recovery too") {
  for (unsigned seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    // A third of the runs inject only crashes, after which no sandbox may be lost.
    const std::size_t first = seed % 3 == 0 ? 3 : 0;
    Trial trial(seed);
    trial.world.fault_at = [&](std::size_t) {
      return random() % 10 == 0 ? faults.at(first + random() % (faults.size() - first)) : Fault::none;
    };
    run_loop(trial.run(25));
  }
}

}  // namespace envd::bridge::fake
