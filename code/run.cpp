#include "code/run.hpp"

#include "base/utf8.hpp"

namespace envd::code {
namespace {

constexpr std::size_t max_held = 64 << 10;
constexpr std::size_t longest_joined_line = 64 << 10;

}  // namespace

Task<> Run::until_update() {
  charge_.force(held_);
  while (!has_update_) co_await changed_.wait();
}

std::vector<RunEvent> Run::take() {
  held_ = 0;
  has_update_ = end_.has_value();
  changed_.notify();
  return std::exchange(events_, {});
}

void Run::interrupt() {
  interrupted_ = true;
  changed_.notify();
}

void Run::abandon() {
  abandoned_ = true;
  take();
}

void Run::begin(int count) {
  count_ = count;
  has_update_ = true;
  changed_.notify();
}

void Run::add(RunEvent::Kind kind, std::string text) {
  if (abandoned_ || text.empty()) return;
  held_ += sizeof(RunEvent) + text.size();
  charge_.force(charge_.bytes() + sizeof(RunEvent) + text.size());
  events_.push_back({kind, std::move(text)});
  has_update_ = true;
  changed_.notify();
}

void Run::finish(RunEnd end) {
  end_ = std::move(end);
  has_update_ = true;
  changed_.notify();
}

Task<> Run::until_interrupted() {
  while (!interrupted_) co_await changed_.wait();
}

Task<> Run::until_room() {
  while (held_ >= max_held) co_await changed_.wait();
}

std::string LineJoiner::add(std::string_view bytes) {
  held_ += bytes;
  if (const std::size_t end = bytes.rfind('\n'); end != std::string_view::npos) {
    return take_first(held_.size() - bytes.size() + end + 1);
  }
  return held_.size() >= longest_joined_line ? take_text() : std::string();
}

bool LineJoiner::holds_text() const { return held_.size() > incomplete_utf8_tail(held_); }

std::string LineJoiner::take_text() { return take_first(held_.size() - incomplete_utf8_tail(held_)); }

std::string LineJoiner::take_first(std::size_t size) {
  std::string first = std::exchange(held_, held_.substr(size));
  first.resize(size);
  return first;
}

}  // namespace envd::code
