// All that outlives a bridge, in memory: its disk, the launcher's guests and snapshots, and their agents. Any action on
// them can be made to fail, or to be the last thing that the bridge does.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <stdexcept>
#include <vector>

#include <catch2/catch.hpp>

#include "base/text.hpp"
#include "bridge/guest/agents.hpp"
#include "bridge/lifecycle/machines.hpp"
#include "bridge/lifecycle/state_format.hpp"
#include "bridge/lifecycle/store.hpp"

namespace envd::bridge::fake {

// A fault strikes either before or after the action takes effect.
enum class Fault { none, fail_before, fail_after, throw_after, crash_before, crash_after };

struct Vm {
  std::string address;
  std::string token;
  bool paused = false;
  bool frozen = false;
  bool exited = false;
  bool launched = true;
};

// Files in creation order, since ids are random and a seed must give the same run every time.
using Files = std::vector<std::pair<std::string, std::string>>;

// Lets every other ready task run first.
inline Task<> yield() {
  Event turn;
  Task<> wait = turn.next();
  wait.start();
  turn.notify();
  co_await wait;
}

class World final : public Store, public Machines, public Agents {
 public:
  std::function<Fault(std::size_t action)> fault_at = [](std::size_t) { return Fault::none; };
  std::vector<std::string> history;  // of actions
  std::size_t failures = 0;
  bool crashed = false;
  Event crash;

  std::map<std::string, Vm> guests;
  std::map<std::string, Vm> snapshots;
  Files sandbox_files;
  Files snapshot_files;
  std::string event_file;

  std::string new_address() { return fmt::format("unix:///guest/{}", ++addresses_); }

  bool is_durable() const override { return true; }
  Result<std::vector<SandboxRecord>> load_sandboxes() override { return load<SandboxRecord>(sandbox_files); }
  Result<std::vector<SnapshotRecord>> load_snapshots() override { return load<SnapshotRecord>(snapshot_files); }
  std::string load_events() override { return event_file; }
  Task<Result<>> save(const SandboxRecord& record) override {
    return write(sandbox_files, record.id, to_state_file(record));
  }
  Task<Result<>> save(const SnapshotRecord& record) override {
    return write(snapshot_files, record.id, to_state_file(record));
  }
  Task<Result<>> erase(const SandboxRecord& record) override { return write(sandbox_files, record.id, ""); }
  Task<Result<>> erase(const SnapshotRecord& record) override { return write(snapshot_files, record.id, ""); }
  Task<Result<>> append_event(std::string line) override {
    return act<void>("append event", Kind::infallible, [this, line]() -> Result<> {
      event_file += line + "\n";
      return {};
    });
  }

  Result<> check_present() const override { return {}; }
  Task<bool> can_drop_memory() override { co_return true; }

  Task<Result<Launched>> create(SandboxRecord record) override {
    return act<Launched>("create " + record.id, Kind::step, [this, record]() -> Result<Launched> {
      const std::string& origin = record.intent.origin_id;
      if (guests.contains(record.id)) FAIL_CHECK("a second guest was made for " + record.id);
      if (!origin.empty() && !snapshots.contains(origin)) return fail(Code::not_found, "no such snapshot");
      Vm& guest = guests[record.id] = origin.empty() ? Vm{.token = record.access.access_token} : snapshots.at(origin);
      guest.address = new_address();
      return Launched{guest.address};
    });
  }

  Task<Result<>> kill(std::string id) override {
    return act<void>("kill " + id, Kind::step, [this, id]() -> Result<> {
      guests.erase(id);
      return {};
    });
  }

  Task<Result<>> pause(std::string id, bool) override {
    return act<void>("pause " + id, Kind::step, [this, id]() -> Result<> {
      TRY_LET(guest, living(id));
      guest->paused = true;
      return {};
    });
  }

  // A guest that was paused comes back at another address.
  Task<Result<GuestStatus>> resume(SandboxRecord record) override {
    const std::string id = record.id;
    return act<GuestStatus>("resume " + id, Kind::step, [this, id]() -> Result<GuestStatus> {
      const Result<Vm*> guest = living(id);
      if (guest && std::exchange((*guest)->paused, false)) (*guest)->address = new_address();
      return status_of(id);
    });
  }

  Task<Result<>> snapshot(std::string id, std::string snapshot_id, bool) override {
    return act<void>("snapshot " + id, Kind::step, [this, id, snapshot_id]() -> Result<> {
      TRY_LET(guest, living(id));
      if (failures == 0 && !guest->frozen) FAIL_CHECK("a copy of " + id + " would wake with its workload running");
      snapshots[snapshot_id] = *guest;
      return {};
    });
  }

  Task<Result<>> share_snapshot(std::string) override { co_return {}; }
  Task<Result<>> forget_snapshot(std::string id) override {
    return act<void>("forget " + id, Kind::fallible, [this, id]() -> Result<> {
      snapshots.erase(id);
      return {};
    });
  }

  Task<Result<GuestStatus>> status(std::string id) override { co_return status_of(id); }
  Task<Result<std::vector<TemplateInfo>>> templates() override { co_return std::vector<TemplateInfo>(); }

  Task<Result<AgentReport>> initialize(Guest& guest, Initialization request, Duration) override {
    const std::string address = guest.address().to_string();
    return act<AgentReport>("initialize " + address, Kind::step, [this, address, request]() -> Result<AgentReport> {
      TRY_LET(agent, agent_at(address));
      if (!agent->token.empty() && agent->token != request.token && agent->token != request.other_token) {
        return fail(refused_by_agent, "wrong token");
      }
      agent->token = request.token;
      agent->frozen = false;
      return AgentReport{"1.0.0"};
    });
  }

  Task<Result<>> freeze(Guest& guest, std::string token, Duration) override {
    const std::string address = guest.address().to_string();
    return act<void>("freeze " + address, Kind::step, [this, address, token]() -> Result<> {
      TRY_LET(agent, agent_at(address));
      if (agent->token != token) return fail(refused_by_agent, "wrong token");
      agent->frozen = true;
      return {};
    });
  }

  Task<Result<>> freeze_filesystem(Guest& guest, std::string token) override { return freeze(guest, token, {}); }

  Task<Result<>> check_listening(Guest&) override { co_return {}; }
  Task<Result<>> probe(Guest&) override { co_return {}; }

  GuestStatus status_of(const std::string& id) {
    const Result<Vm*> guest = living(id);
    if (!guest) return {.state = GuestStatus::State::exited};
    return {.state = (*guest)->paused ? GuestStatus::State::paused : GuestStatus::State::running,
            .address = (*guest)->address};
  }

 private:
  // How an action can go wrong, apart from a crash: not at all, with no effect, in any way, or even by throwing.
  enum class Kind { infallible, atomic, fallible, step };

  static Fault possible(Fault fault, Kind kind) {
    if (fault == Fault::throw_after && kind < Kind::step) fault = Fault::fail_after;
    if (fault == Fault::fail_after && kind < Kind::fallible) fault = Fault::fail_before;
    return fault == Fault::fail_before && kind < Kind::atomic ? Fault::none : fault;
  }

  template <class T>
  Task<Result<T>> act(std::string name, Kind kind, std::function<Result<T>()> effect) {
    co_await yield();
    if (crashed) co_await forever();
    const Fault fault = possible(fault_at(history.size()), kind);
    constexpr std::array marks = {"", " (fails before)", " (fails after)", " (throws)", " (crash before)", " (crash)"};
    history.push_back(name + marks.at(static_cast<std::size_t>(fault)));

    Result<T> result = fail(Code::internal, "injected");
    if (fault == Fault::none) co_return effect();
    if (fault != Fault::fail_before && fault != Fault::crash_before) (void)effect();
    if (fault == Fault::crash_before || fault == Fault::crash_after) {
      crashed = true;
      crash.notify();
      co_await forever();
    }
    ++failures;
    if (fault == Fault::throw_after) throw std::runtime_error("injected");
    co_return std::move(result);
  }

  // Empty text erases the file.
  Task<Result<>> write(Files& files, const std::string& id, const std::string& text) {
    return act<void>((text.empty() ? "erase " : "save ") + id, Kind::atomic, [&files, id, text]() -> Result<> {
      auto file = std::ranges::find(files, id, &Files::value_type::first);
      if (file == files.end()) file = files.emplace(files.end(), id, "");
      file->second = text;
      if (text.empty()) files.erase(file);
      return {};
    });
  }

  template <class Record>
  static Result<std::vector<Record>> load(const Files& files) {
    std::vector<Record> records;
    for (const auto& [id, text] : files) TRY(from_state_file(text, records.emplace_back()));
    return records;
  }

  Result<Vm*> living(const std::string& id) {
    const auto guest = guests.find(id);
    if (guest == guests.end() || guest->second.exited) return fail(Code::not_found, "no such guest");
    return &guest->second;
  }

  Result<Vm*> agent_at(const std::string& address) {
    for (auto& [id, guest] : guests) {
      if (guest.address == address && !guest.paused && !guest.exited) return &guest;
    }
    return fail(Code::deadline_exceeded, "nobody answers");
  }

  int addresses_ = 0;
};

}  // namespace envd::bridge::fake
