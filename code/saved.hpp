// The state of contexts across an upgrade of the agent. A running interpreter keeps the driver that it started with.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/handover.hpp"
#include "code/language.hpp"
#include "code/run.hpp"

namespace envd::code {

struct SavedRun {
  std::uint64_t id = 0;
  int count = 0;
  std::vector<RunEvent> events;
  bool has_news = false, interrupted = false, abandoned = false, has_ended = false;
  std::optional<handover::SavedError> refusal;
  std::optional<RunError> error;
  std::optional<int> exit_code;
  Cell cell;  // only for a run that is still queued
  void describe(Fields& f) {
    f.add(1, "id", id).add(2, "count", count).add(3, "events", events).add(4, "has_news", has_news);
    f.add(5, "interrupted", interrupted).add(6, "abandoned", abandoned).add(7, "has_ended", has_ended);
    f.add(8, "refusal", refusal).add(9, "error", error).add(10, "exit_code", exit_code);
    f.bytes(11, "code", cell.code).add(12, "env", cell.env);
  }
};

// How far the output of the cell under way has been passed on.
struct CellProgress {
  std::uint64_t offset = 0;
  std::string held_out, held_err;
  void describe(Fields& f) { f.add(1, "offset", offset).bytes(2, "held_out", held_out).bytes(3, "held_err", held_err); }
};

struct SavedDriver {
  std::uint64_t command = 0;
  int channel = -1;
  std::string received;
  std::optional<RunError> stop_reason;
  std::optional<CellProgress> progress;
  void describe(Fields& f) {
    f.add(1, "command", command).add(2, "channel", channel).bytes(3, "received", received);
    f.add(4, "stop_reason", stop_reason).add(5, "progress", progress);
  }
};

struct SavedContext {
  std::string id, user, cwd, request;
  bool is_default = false, is_unused = false, has_started = false;
  int count = 0;
  std::string unreported_state_loss;
  std::optional<SavedDriver> driver;
  std::vector<SavedRun> runs;  // in their order; the first is under way if the driver has progress
  void describe(Fields& f) {
    f.add(1, "id", id).bytes(2, "user", user).bytes(3, "cwd", cwd).bytes(4, "request", request);
    f.add(5, "is_default", is_default).add(6, "is_unused", is_unused).add(7, "has_started", has_started);
    f.add(8, "count", count)
        .bytes(9, "untold_loss", unreported_state_loss)
        .add(10, "driver", driver)
        .add(11, "runs", runs);
  }
};

}  // namespace envd::code
