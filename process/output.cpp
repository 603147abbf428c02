#include "process/output.hpp"

#include <algorithm>

#include "base/blocking.hpp"
#include "base/gzip.hpp"
#include "base/loop.hpp"
#include "base/runtime.hpp"

namespace envd::process {

void OutputBudget::enforce() {
  if (!exceeded()) return;
  // Somewhat below the total, so that a flood does not search every log at every read.
  const std::size_t target = limits_.total - limits_.total / 16;
  for (Output* output : ended_) {
    if (held_ > target) output->shrink_by(held_ - target);
  }
  while (held_ > target && !live_.empty()) {
    Output* largest = *std::max_element(
        live_.begin(), live_.end(), [](const Output* a, const Output* b) { return a->log_.spare() < b->log_.spare(); });
    const std::size_t before = held_;
    largest->shrink_by(std::min(held_ - target, largest->accounted_ / 4 + 1));
    if (held_ == before) break;
  }
}

Output::Output(std::shared_ptr<OutputBudget> budget)
    : budget_(std::move(budget)),
      place_(budget_->live_.insert(budget_->live_.end(), this)),
      log_(budget_->limits().window) {}

Output::~Output() {
  (closed_ ? budget_->ended_ : budget_->live_).erase(place_);
  budget_->held_ -= accounted_;
}

void Output::adopt(OutputLog::State state) {
  log_.adopt(std::move(state));
  update_budget();
}

Task<> Output::until_room() {
  while (!has_room()) co_await drained_.wait();
}

void Output::allow(std::size_t bytes) {
  allowance_ = bytes;
  drained_.notify();
}

void Output::append(Channel channel, std::string bytes) {
  allowance_ -= std::min(allowance_, bytes.size());
  log_.append(channel, std::move(bytes));
  update_budget();
  budget_->enforce();
  grew_.notify();
}

void Output::close() {
  if (std::exchange(closed_, true)) return;
  budget_->ended_.splice(budget_->ended_.end(), budget_->live_, place_);
  grew_.notify();
  // Compress only when the logs together hold more than one window.
  if (budget_->held_ > budget_->limits().window && log_.next_to_pack(0)) packing_.spawn(pack());
}

// An ended command's output is kept for minutes and seldom read again, and most of it is text.
Task<> Output::pack() {
  while (log_.reader_count() > 0) co_await drained_.wait();
  const auto turn = co_await budget_->packing_turn_.lock();
  for (std::uint64_t offset = 0; const auto block = log_.next_to_pack(offset); offset = block->offset + 1) {
    auto job = [bytes = std::string(block->bytes)] { return Gzip().step(bytes, true); };
    std::string gzipped = co_await blocking(job);
    log_.pack(block->offset, block->bytes.size(), std::move(gzipped));
  }
  release_memory_soon();
}

void Output::update_budget() { budget_->held_ += log_.footprint() - std::exchange(accounted_, log_.footprint()); }

void Output::shrink_by(std::size_t bytes) {
  log_.shrink_to(accounted_ - std::min(accounted_, bytes));
  update_budget();
}

OutputReader::OutputReader(Output& output, std::optional<std::uint64_t> offset)
    : output_(output), position_(output.log_.attach(offset)) {}

OutputReader::~OutputReader() {
  output_.log_.detach(position_);
  output_.update_budget();
  output_.budget_->enforce();
  output_.drained_.notify();
}

OutputLog::Next OutputReader::take() {
  output_.drained_.notify();
  return output_.log_.take(position_);
}

Task<> OutputReader::until_ready() {
  while (!output_.closed_ && !output_.log_.has_next(position_)) co_await output_.grew_.wait();
}

bool OutputReader::has_held_back_too_long() {
  const OutputLog& log = output_.log_;
  if (output_.closed_ || !log.holds_back_another(position_, output_.budget_->exceeded())) {
    // The slow-reader timer resets only when the reader catches up, not each time it takes a piece.
    if (log.reader_count() == 1 || log.lag(position_) < log.window() / 2) holding_back_since_.reset();
    return false;
  }
  if (!holding_back_since_) holding_back_since_ = Clock::now();
  return Clock::now() - *holding_back_since_ >= output_.budget_->limits().slow_reader_time;
}

Task<Result<>> OutputReader::until_overdue(std::function<std::size_t()> backlog) {
  const OutputLimits& limits = output_.budget_->limits();
  TimePoint last_progress = Clock::now();
  for (std::size_t unsent = 0;;) {
    if (has_held_back_too_long()) {
      co_return fail(Code::aborted, "this stream kept another waiting for {} ms; connect again from offset {}",
                     to_millis(limits.slow_reader_time), position_->offset);
    }
    co_await sleep_for(std::max<Duration>(std::min(limits.slow_reader_time, limits.dead_reader_time) / 10, 1ms));
    if (const std::size_t now_unsent = backlog(); std::exchange(unsent, now_unsent) != now_unsent) {
      last_progress = Clock::now();
    } else if (Clock::now() - last_progress >= limits.dead_reader_time) {
      co_return fail(Code::aborted, "this stream took nothing for {} ms; connect again from offset {}",
                     to_millis(limits.dead_reader_time), position_->offset);
    }
  }
}

}  // namespace envd::process
