// The output log on the event loop: backpressure, timeouts for slow readers, and the memory budget.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>

#include "base/event.hpp"
#include "base/result.hpp"
#include "base/task_group.hpp"
#include "base/time.hpp"
#include "process/output_log.hpp"

namespace envd::process {

struct OutputLimits {
  std::size_t window = 1 << 20;  // of each command
  std::size_t total = 16 << 20;
  Duration slow_reader_time = 5s;    // how long one reader may keep another waiting
  Duration dead_reader_time = 2min;  // how long a reader may make no progress: vsock may never report a dead peer
};

class Output;

// Keeps all logs within the total. Evicts from ended commands first, oldest first, and then from the largest log.
class OutputBudget {
 public:
  explicit OutputBudget(OutputLimits limits) : limits_(limits) {}

  const OutputLimits& limits() const { return limits_; }
  // True only when readers need more than the total.
  bool exceeded() const { return held_ > limits_.total; }

 private:
  friend class Output;
  friend class OutputReader;
  void enforce();

  OutputLimits limits_;
  std::size_t held_ = 0;
  std::list<Output*> live_;
  std::list<Output*> ended_;  // oldest first
  Mutex packing_turn_;        // limits compression to one pool thread, however many commands end
};

class Output {
 public:
  explicit Output(std::shared_ptr<OutputBudget> budget);
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  bool has_room() const { return allowance_ > 0 || log_.wants_more(budget_->exceeded()); }
  Task<> until_room();
  // Accepts this many more bytes regardless of backpressure.
  void allow(std::size_t bytes);
  void append(Channel channel, std::string bytes);
  // Marks the end of the output.
  void close();
  std::uint64_t size() const { return log_.end(); }

  OutputLog::State save() const { return log_.save(); }
  void adopt(OutputLog::State state);

 private:
  friend class OutputBudget;
  friend class OutputReader;
  void update_budget();
  void shrink_by(std::size_t bytes);
  Task<> pack();

  std::shared_ptr<OutputBudget> budget_;
  std::list<Output*>::iterator place_;
  OutputLog log_;
  std::size_t accounted_ = 0;
  std::size_t allowance_ = 0;
  bool closed_ = false;
  Event grew_;
  Event drained_;
  TaskGroup packing_;
};

// A reader of an Output, which must outlive it. An attached reader loses no output, and may apply backpressure.
class OutputReader {
 public:
  // `offset` is at most the output's size. Without one, it starts at the first byte that no reader has taken.
  OutputReader(Output& output, std::optional<std::uint64_t> offset);
  OutputReader(const OutputReader&) = delete;
  OutputReader& operator=(const OutputReader&) = delete;
  ~OutputReader();

  // Returns std::monostate if nothing is available. Copy a piece before suspending.
  OutputLog::Next take();
  // The offset at which a new reader would resume from this one.
  std::uint64_t offset() const { return position_->gap ? position_->gap->offset : position_->offset; }
  // Marks a piece as undelivered, so that the next reader that gives no offset gets it.
  void put_back(std::uint64_t offset) { output_.log_.put_back(position_, offset); }
  // The output is closed, and all of it is taken.
  bool finished() const { return output_.closed_ && !output_.log_.has_next(position_); }
  // Until take() has something, or finished().
  Task<> until_ready();

  // Run this while taken output is being sent. It returns `aborted` if the reader is too slow or has stalled. `backlog`
  // returns the number of unsent bytes, so that a slow reader is not mistaken for a dead one.
  Task<Result<>> until_overdue(std::function<std::size_t()> backlog);

 private:
  bool has_held_back_too_long();

  Output& output_;
  OutputLog::Reader position_;
  std::optional<TimePoint> holding_back_since_;
};

}  // namespace envd::process
