// The key file: a line is `KEY`, `KEY TEAM`, or `team NAME SETTING=VALUE...`. No error quotes the file.
#pragma once

#include <map>
#include <optional>

#include "bridge/teams/team.hpp"

namespace envd {

class Keys {
 public:
  static Result<Keys> parse(std::string_view text);
  // Like `parse`, but also accepts a file of release 1.0.0, whose one key may contain spaces.
  static Result<Keys> parse_any_release(std::string_view text);
  static Keys of_operator(std::string_view key);

  // Reads the file's new text. After an error nothing has changed.
  Result<> replace(std::string_view text);

  // Warns of settings that are valid but probably mistakes.
  void log_warnings() const;

  // Returns nullopt for a key that is not in the file.
  std::optional<Team> team_with(std::string_view key) const;
  Team team(std::string_view name) const;
  // For a client that is given the file: the operator's first key, or else the first of all.
  const std::string& preferred() const { return preferred_; }
  std::size_t size() const { return teams_by_hash_.size(); }

 private:
  Result<> add_key(std::string_view key, std::string_view team);

  std::map<std::string, std::string> teams_by_hash_;  // keyed by the key's hash, against timing attacks
  std::map<std::string, Team, std::less<>> settings_;
  std::string preferred_;
  bool has_short_key_ = false;
};

}  // namespace envd
