#include "bridge/teams/keys.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "base/flags.hpp"
#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"

namespace envd {
namespace {

constexpr std::size_t longest_team = 64;
constexpr std::size_t shortest_good_key = 16;
constexpr std::string_view every_team = "*";

using Words = std::vector<std::string_view>;

// A comment starts at a word that starts with '#', so a key may contain '#' after its first character.
Words without_comment(std::string_view line) {
  Words found = words(line);
  found.erase(std::ranges::find_if(found, [](std::string_view word) { return word.starts_with('#'); }), found.end());
  return found;
}

Result<std::string> team_name(std::string_view text) {
  std::string name = to_lower(text);
  if (name.size() > longest_team || name == operator_team ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") != std::string::npos) {
    return fail(Code::invalid_argument, "a team's name has up to {} letters, digits, '-' and '_'", longest_team);
  }
  return name;
}

Result<> apply_setting(Team& team, std::string_view setting) {
  const std::string text = to_lower(setting);
  const auto [name, value] = cut(text, '=');
  if (name == "sandboxes") {
    const auto count = parse_integer<std::uint32_t>(value);
    if (!count) return fail(Code::invalid_argument, "sandboxes takes a count, as in sandboxes=20");
    team.limits.sandboxes = *count;
  } else if (name == "memory" || name == "disk") {
    const Result<std::size_t> bytes = parse_size(value);
    // A bare number would be bytes, and is more likely meant as MiB.
    if (!bytes || (*bytes > 0 && *bytes < (1 << 20)))
      return fail(Code::invalid_argument, "{0} takes a size with its unit, as in {0}=8G", name);
    (name == "memory" ? team.limits.memory_mb : team.limits.disk_mb) = static_cast<std::int64_t>(*bytes >> 20);
  } else if (name == "allow") {
    team.grants.clear();
    for (const std::string_view granted : split(value, ',')) {
      if (granted.empty()) continue;
      TRY_LET(grant, grant_named(granted));
      team.grants.insert(grant);
    }
  } else {
    return fail(Code::invalid_argument, "a team's settings are sandboxes=, memory=, disk= and allow=");
  }
  return {};
}

Result<> apply_settings(Team& team, const Words& settings) {
  for (const std::string_view setting : settings) TRY(apply_setting(team, setting));
  return {};
}

Result<> add_settings(std::map<std::string, Words>& settings, const Words& line) {
  if (line.size() < 2) return fail(Code::invalid_argument, "expected team NAME SETTING=VALUE...");
  TRY_LET(name, line[1] == every_team ? std::string(every_team) : team_name(line[1]));
  Words& all = settings[name];
  all.insert(all.end(), line.begin() + 2, line.end());
  Team unused;
  return apply_settings(unused, all);
}

bool looks_like_key(std::string_view word) {
  return word.size() >= shortest_good_key && word.find_first_of("0123456789") != std::string_view::npos;
}

// Detects a release 1.0.0 file with one key. Parsed as `KEY TEAM`, a key such as "my secret" would make "my" a valid
// key. A line in the current format does not match, even if it has a mistake.
bool is_one_key_of_first_release(std::string_view text) {
  if (!clean_secret(text, "")) return false;
  const Words line = words(strip_bom(text));
  if (line.size() == 1) return true;
  return !line[0].starts_with('#') && !line[1].starts_with('#') && !equals_ignoring_case(line[0], "team") &&
         std::ranges::none_of(line, looks_like_key);
}

}  // namespace

Result<> Keys::add_key(std::string_view key, std::string_view team) {
  TRY(clean_secret(key, "a key"));
  if (looks_like_key(team) && !looks_like_key(key))
    return fail(Code::invalid_argument, "the key comes first, and then its team");
  has_short_key_ |= key.size() < shortest_good_key;
  TRY_LET(name, team.empty() ? std::string(operator_team) : team_name(team));
  const auto [entry, is_new] = teams_by_hash_.emplace(sha256(key), name);
  if (entry->second != name) return fail(Code::invalid_argument, "an earlier line gives this key another owner");
  if (preferred_.empty() || (team.empty() && !team_with(preferred_)->is_operator())) preferred_ = key;
  return {};
}

Result<Keys> Keys::parse(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return fail(Code::invalid_argument, "it is UTF-16; save it as UTF-8");
  Keys keys;
  std::map<std::string, Words> settings;
  std::size_t number = 0;
  for (const std::string_view whole : split(strip_bom(text), '\n')) {
    ++number;
    const Words line = without_comment(whole);
    if (line.empty()) continue;
    Result<> added = fail(Code::invalid_argument, "expected KEY, KEY TEAM or team NAME SETTING=VALUE...");
    if (equals_ignoring_case(line[0], "team")) {
      added = add_settings(settings, line);
    } else if (line.size() <= 2) {
      added = keys.add_key(line[0], line.size() == 2 ? line[1] : "");
    }
    if (!added) return added.error().with_context(fmt::format("line {}", number));
  }
  if (keys.size() == 0) return fail(Code::invalid_argument, "it is empty, or has no key");

  for (const auto& [hash, owner] : keys.teams_by_hash_) {
    if (keys.team_with(owner))
      return fail(Code::invalid_argument, "the name of team '{}' stands where a key should", owner);
  }

  const Words defaults = settings[std::string(every_team)];
  for (const auto& [name, own] : settings) {
    Team& team = keys.settings_[name];
    TRY(apply_settings(team, defaults));
    TRY(apply_settings(team, own));
  }
  return keys;
}

Result<Keys> Keys::parse_any_release(std::string_view text) {
  return is_one_key_of_first_release(text) ? of_operator(trim(strip_bom(text))) : parse(text);
}

Keys Keys::of_operator(std::string_view key) {
  Keys keys;
  keys.teams_by_hash_[sha256(key)] = operator_team;
  keys.preferred_ = key;
  return keys;
}

Result<> Keys::replace(std::string_view text) {
  if (size() == 1 && trim(strip_bom(text)) == preferred_ && team_with(preferred_)->is_operator()) return {};
  TRY_LET(parsed, parse(text));
  *this = std::move(parsed);
  return {};
}

void Keys::log_warnings() const {
  if (has_short_key_ && size() > 1) log::warn("a key is short enough to be guessed", {{"least", shortest_good_key}});
  for (const auto& [name, team] : settings_) {
    const auto is_its = [&wanted = name](const auto& entry) { return entry.second == wanted; };
    if (name != every_team && std::ranges::none_of(teams_by_hash_, is_its))
      log::warn("a team has settings and no key", {{"team", name}});
  }
}

std::optional<Team> Keys::team_with(std::string_view key) const {
  const auto found = teams_by_hash_.find(sha256(key));
  return found == teams_by_hash_.end() ? std::nullopt : std::optional(team(found->second));
}

Team Keys::team(std::string_view name) const {
  if (name == operator_team) return {};
  auto found = settings_.find(name);
  if (found == settings_.end()) found = settings_.find(every_team);
  Team team = found == settings_.end() ? Team() : found->second;
  team.name = name;
  return team;
}

}  // namespace envd
