#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/budget.hpp"
#include "base/event.hpp"
#include "base/fields.hpp"
#include "base/result.hpp"

namespace envd::code {

struct RunEvent {
  enum class Kind { out, err, message };  // a message is one of the driver's JSON objects
  Kind kind{};
  std::string text;
  void describe(Fields& f) { f.number(1, "kind", kind).bytes(2, "text", text); }
};

// An error that comes from us and not from the code.
struct RunError {
  std::string name;
  std::string value;
  void describe(Fields& f) { f.add(1, "name", name).bytes(2, "value", value); }
};

struct RunEnd {
  std::optional<Error> refusal;  // the code never ran
  std::optional<RunError> error;
  std::optional<int> exit_code;  // in a shell
};

struct SavedRun;

// Carries one cell's events from its context to the client. The queue is small: when it is full the context waits, and
// that backpressure eventually blocks the code.
class Run {
 public:
  explicit Run(std::uint64_t id = 0) : id_(id) {}
  // In saved.cpp.
  explicit Run(const SavedRun& saved);
  SavedRun save() const;
  std::uint64_t id() const { return id_; }

  // Called by the consumer of the events.
  int count() const { return count_; }  // 0 until the cell starts
  const std::optional<RunEnd>& end() const { return end_; }
  // Waits until the run begins, has events, or ends.
  Task<> until_update();
  std::vector<RunEvent> take();
  void interrupt();
  // Discards all further events. A cell that has begun keeps running, and a queued one never starts.
  void abandon();

  // Called by the context.
  void begin(int count);
  void add(RunEvent::Kind kind, std::string text);
  void finish(RunEnd end);
  bool interrupted() const { return interrupted_; }
  bool abandoned() const { return abandoned_; }
  Task<> until_interrupted();
  Task<> until_room();

 private:
  std::uint64_t id_;
  int count_ = 0;
  std::vector<RunEvent> events_;
  std::size_t held_ = 0;
  Charge charge_;  // for queued events, and for the last batch taken until it is sent
  std::optional<RunEnd> end_;
  bool has_update_ = false;
  bool interrupted_ = false;
  bool abandoned_ = false;
  Event changed_;
};

// Buffers text from one stream into whole lines and whole UTF-8 characters where it can. Interpreters run unbuffered,
// and write a line and its newline separately, but clients expect to get them together.
class LineJoiner {
 public:
  // Gives what is ready, which may be nothing.
  std::string add(std::string_view bytes);
  bool holds_text() const;
  // Returns all the held text except an incomplete UTF-8 character at its end.
  std::string take_text();
  const std::string& held() const { return held_; }
  void set_held(std::string text) { held_ = std::move(text); }
  std::string take_all() { return std::exchange(held_, {}); }

 private:
  std::string take_first(std::size_t size);

  std::string held_;
};

}  // namespace envd::code
