#include "bridge/templates/build_log.hpp"

#include <algorithm>
#include <array>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t max_bytes = 4 << 20;
constexpr std::size_t largest_file = 64 << 20;
constexpr std::array<std::string_view, 4> levels = {"debug", "info", "warn", "error"};

}  // namespace

Result<int> severity(std::string_view level) {
  const auto* const found = std::ranges::find(levels, to_lower(level));
  if (found == levels.end()) return fail(Code::invalid_argument, "level is debug, info, warn or error");
  return static_cast<int>(found - levels.begin());
}

Result<LogEntry> LogEntry::parse(std::string_view line) {
  LogEntry entry{.time = Timestamp::now()};
  TRY(from_plain_json(line, entry));
  TRY(severity(entry.level));
  return entry;
}

BuildLog BuildLog::load(const std::string& path) {
  const Result<Fd> file = open_at(AT_FDCWD, path, O_RDONLY);
  const Result<std::string> text = file ? read_all(file->get(), largest_file) : file.error();
  if (!text) return {};
  BuildLog log;
  for (const std::string_view line : lines(*text)) {
    if (Result<LogEntry> entry = LogEntry::parse(line)) log.entries_.push_back(std::move(*entry));
  }
  return log;
}

Result<> BuildLog::save(const std::string& path) const {
  std::string text;
  for (const LogEntry& entry : entries_) text += to_plain_json(entry) + "\n";
  return replace_file(path, text, 0600);
}

std::string BuildLog::add_failure(std::string_view cause, const std::string& step) {
  std::string message = fmt::format("{}{}: {}", parse_integer<int>(step) ? "step " : "", step, cause);
  add({Timestamp::now(), "error", step, message});
  return message;
}

void BuildLog::add(const LogEntry& entry) {
  const bool was_full = bytes_ > max_bytes;
  if (was_full && entry.level != "error") return;
  bytes_ += sizeof entry + entry.message.size();
  entries_.push_back(entry);
  if (!was_full && bytes_ > max_bytes) {
    entries_.push_back(
        {entry.time, "warn", entry.step, "The log is full, so the rest is left out. The build goes on."});
  }
}

}  // namespace envd::bridge
