// The key file: a line is `KEY`, `KEY TEAM`, or `team NAME SETTING=VALUE...`. No error quotes the file.
#pragma once

#include <map>
#include <optional>

#include "bridge/teams/team.hpp"

namespace envd {

class Keys {
 public:
  static Result<Keys> parse(std::string_view text);
  // The same, but it also takes a file of release 1.0.0, whose one key may have spaces in it.
  static Result<Keys> parse_any_release(std::string_view text);
  static Keys of_operator(std::string_view key);

  // Reads the file's new text. After an error nothing has changed.
  Result<> replace(std::string_view text);

  // Warns of what is allowed, and is probably a mistake.
  void log_doubts() const;

  // Nothing for a key that is not in the file.
  std::optional<Team> team_with(std::string_view key) const;
  Team team(std::string_view name) const;
  // For a client that is given the file: the operator's first key, or else the first of all.
  const std::string& preferred() const { return preferred_; }
  std::size_t size() const { return teams_by_hash_.size(); }

 private:
  Result<> add_key(std::string_view key, std::string_view team);

  std::map<std::string, std::string> teams_by_hash_;  // hashed, so that the time of a look-up tells nothing
  std::map<std::string, Team, std::less<>> settings_;
  std::string preferred_;
  bool has_short_key_ = false;
};

}  // namespace envd
