// Filters the output of a terminal in the guest on its way to ours. It does no I/O.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace envd::cli {

class ScreenFilter {
 public:
  // Returns what to show. Live output passes unchanged. Replayed output loses its bells, control strings (titles, the
  // clipboard) and terminal queries, whose replies would be typed into whatever runs now. Input may be split anywhere.
  std::string feed(std::string_view output, bool is_replay);
  // The escape sequences that reset the modes that the output left on: the alternate screen, mouse reports, colours.
  std::string undo() const;
  // Whether the cursor is thought to be at the start of a line once `undo` has been written.
  bool is_at_line_start() const;

 private:
  enum class State { text, escape, control_sequence, string };

  void end_sequence(std::string& shown);
  void track_sequence(std::string_view body);
  void track_private_modes(std::string_view numbers, bool set);
  void track(std::string_view mode, bool is_changed, std::string reset);

  State state_ = State::text;
  std::string sequence_;
  bool is_withheld_ = false;  // the sequence under way began in a replay
  bool is_at_line_start_ = true;
  std::map<std::string, std::string, std::less<>> resets_;  // by mode, of which there are few
};

}  // namespace envd::cli
