#include "cli/session/screen_filter.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/text.hpp"

namespace envd::cli {
namespace {

constexpr char escape = '\x1b';
constexpr std::size_t longest_sequence = 128;
constexpr std::string_view alternate_screen = "screen";

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

// Whether the sequence makes the terminal reply. `body` is what follows ESC. Window operations ('t') count, since some
// of them send a report.
bool is_terminal_query(std::string_view body) {
  if (!body.starts_with('[')) return body == "Z";
  if (is_one_of(body.back(), "cntx") || body.ends_with("$p")) return true;
  return (body.starts_with("[>") && body.ends_with('q')) || (body.starts_with("[?") && is_one_of(body.back(), "muS"));
}

}  // namespace

std::string ScreenFilter::feed(std::string_view output, bool is_replay) {
  std::string shown;
  shown.reserve(output.size());
  for (const char c : output) {
    if (c == escape) {
      // ESC ends any sequence in progress. A string's terminator is withheld only if the string was.
      if (state_ != State::string) is_withheld_ = is_replay;
      state_ = State::escape;
      sequence_.clear();
      if (!is_withheld_) shown += c;
      continue;
    }
    if (state_ == State::text) {
      if (c == '\n' || static_cast<unsigned char>(c) >= ' ') is_at_line_start_ = c == '\n';
      if (!is_replay || !is_one_of(c, "\a\x05")) shown += c;
      continue;
    }
    if (!is_withheld_) shown += c;
    if (state_ == State::string) {
      // Here a newline also ends a string, so that a stray byte of a binary file cannot hide all later output.
      if (is_one_of(c, "\a\n\x18\x1a")) state_ = State::text;
      continue;
    }
    sequence_ += c;
    if (sequence_ == "[") {
      state_ = State::control_sequence;
    } else if (sequence_.size() == 1 && is_one_of(c, "]PX^_k")) {
      state_ = State::string;
    } else if (c < ' ' || sequence_.size() > longest_sequence) {
      state_ = State::text;
    } else if (c >= (state_ == State::escape ? '0' : '@')) {
      end_sequence(shown);
    }
  }
  return shown;
}

void ScreenFilter::end_sequence(std::string& shown) {
  state_ = State::text;
  track_sequence(sequence_);
  if (is_withheld_ && sequence_ != "\\" && !is_terminal_query(sequence_)) shown.append(1, escape).append(sequence_);
}

void ScreenFilter::track_sequence(std::string_view body) {
  if (body == "c") resets_.clear();
  if (body == "=" || body == ">") track("keypad", body == "=", "\x1b>");
  if (body.starts_with('(')) track("charset", body != "(B", "\x1b(B");
  if (!body.starts_with('[')) return;

  const char action = body.back();
  const std::string_view parameters = body.substr(1, body.size() - 2);
  const bool is_default = parameters.find_first_not_of("0 ") == std::string_view::npos;
  if (parameters.starts_with('?')) {
    if (action == 'h' || action == 'l') track_private_modes(parameters.substr(1), action == 'h');
  } else if (action == 'm' && parameters.starts_with(">4")) {
    track("modified keys", parameters == ">4;1" || parameters == ">4;2", "\x1b[>4;m");
  } else if (action == 'u' && !parameters.empty()) {
    track("key events", !parameters.starts_with('<'), "\x1b[<u");
  } else if (action == 'm') {
    track("colours", !is_default, "\x1b[m");
  } else if (action == 'q' && parameters.ends_with(' ')) {
    track("cursor shape", !is_default, "\x1b[0 q");
  } else if (action == 'r') {
    track("margins", !is_default,
          "\x1b"
          "7\x1b[r\x1b"
          "8");  // resetting them moves the cursor
  }
}

void ScreenFilter::track_private_modes(std::string_view numbers, bool set) {
  // Cursor keys, reverse video, mouse and focus reports, bracketed paste, synchronised output.
  static constexpr std::array usually_off{1, 5, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2026};
  for (const std::string_view text : split(numbers, ';')) {
    const int mode = parse_integer<int>(text).value_or(0);
    const std::string reset = fmt::format("\x1b[?{}{}", mode, set ? 'l' : 'h');
    if (mode == 47 || mode == 1047 || mode == 1049) {
      track(alternate_screen, set, reset);
      is_at_line_start_ = true;
    } else if (mode == 7 || mode == 25) {  // wrapping, and a visible cursor
      track(std::to_string(mode), !set, reset);
    } else if (std::find(usually_off.begin(), usually_off.end(), mode) != usually_off.end()) {
      track(std::to_string(mode), set, reset);
    }
  }
}

void ScreenFilter::track(std::string_view mode, bool is_changed, std::string reset) {
  if (is_changed) {
    resets_.insert_or_assign(std::string(mode), std::move(reset));
  } else {
    resets_.erase(std::string(mode));
  }
}

std::string ScreenFilter::undo() const {
  std::string text = state_ != State::text && !is_withheld_ ? "\x18" : "";  // cancels a sequence that was cut short
  for (const auto& [mode, reset] : resets_) text += reset;
  return text;
}

bool ScreenFilter::is_at_line_start() const { return is_at_line_start_ || resets_.contains(alternate_screen); }

}  // namespace envd::cli
