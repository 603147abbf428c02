// Stands between a terminal in the guest and ours. It does no I/O.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace envd::cli {

class ScreenFilter {
 public:
  // Gives what to show. Live output passes as it is. A replay loses its bells, its strings (titles, the clipboard) and
  // its questions to the terminal, whose answers would be typed into whatever runs now. Input may be split anywhere.
  std::string feed(std::string_view output, bool is_replay);
  // What takes the terminal out of the modes that the output left it in: the alternate screen, mouse reports, colours.
  std::string undo() const;
  // Whether, after that, the cursor is thought to be at the start of a line.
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
