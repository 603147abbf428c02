#include "base/accounts.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd {
namespace {

// Empty for a comment, or a line with fewer than `least` fields. Missing ones after those are blank.
std::vector<std::string_view> fields_of(std::string_view line, std::size_t least) {
  std::vector<std::string_view> fields = split(line, ':');
  if (line.starts_with('#') || line.starts_with(':') || fields.size() < least) return {};
  for (std::string_view& field : fields) field = trim(field);
  fields.resize(7);
  return fields;
}

std::optional<uid_t> parse_id(std::string_view text) {
  const auto id = parse_integer<uid_t>(text);
  return id == static_cast<uid_t>(-1) ? std::nullopt : id;  // setresuid takes -1 as "unchanged", which would stay root
}

using Stamp = std::array<std::int64_t, 4>;

Stamp stamp_of(const char* path) {
  struct stat status{};
  if (::stat(path, &status) < 0) return {};
  return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

}  // namespace

Accounts::Accounts(std::string_view passwd, std::string_view group) {
  for (const std::string_view line : lines(passwd)) {
    const auto fields = fields_of(line, 4);
    if (fields.empty()) continue;
    const auto uid = parse_id(fields[2]);
    const auto gid = parse_id(fields[3]);
    if (!uid || !gid) continue;
    users_.push_back({.name = std::string(fields[0]),
                      .uid = *uid,
                      .gid = *gid,
                      .home = std::string(fields[5].empty() ? "/" : fields[5]),
                      .shell = std::string(fields[6].empty() ? "/bin/sh" : fields[6])});
  }
  for (const std::string_view line : lines(group)) {
    const auto fields = fields_of(line, 3);
    const auto gid = fields.empty() ? std::nullopt : parse_id(fields[2]);
    if (!gid) continue;
    groups_.push_back({std::string(fields[0]), *gid, {}});
    if (fields[3].empty()) continue;
    for (const std::string_view member : split(fields[3], ',')) groups_.back().members.emplace_back(trim(member));
  }
}

std::shared_ptr<const Accounts> Accounts::current() {
  static std::mutex mutex;
  // Never destroyed: pool threads may call this while the program exits.
  static auto& cached = *new std::shared_ptr<const Accounts>;
  static std::array<Stamp, 2> cached_stamps;

  const std::array stamps{stamp_of("/etc/passwd"), stamp_of("/etc/group")};
  const std::lock_guard lock(mutex);
  if (cached && stamps == cached_stamps) return cached;
  const auto passwd = read_file("/etc/passwd");
  const auto group = read_file("/etc/group");
  const auto is_known = [](const Result<std::string>& file) { return file || file.error().os_error == ENOENT; };
  // A failed read, such as EMFILE, must not replace the cache with an empty one.
  const bool complete = is_known(passwd) && is_known(group);
  if (complete || !cached) cached = std::make_shared<Accounts>(passwd ? *passwd : "", group ? *group : "");
  if (complete) cached_stamps = stamps;
  return cached;
}

std::optional<User> Accounts::find(std::string_view name) const {
  for (const User& user : users_) {
    if (user.name == name) return with_groups(user);
  }
  return std::nullopt;
}

std::optional<User> Accounts::find(uid_t uid) const {
  for (const User& user : users_) {
    if (user.uid == uid) return with_groups(user);
  }
  return std::nullopt;
}

std::string Accounts::user_name(uid_t uid) const {
  for (const User& user : users_) {
    if (user.uid == uid) return user.name;
  }
  return std::to_string(uid);
}

std::string Accounts::group_name(gid_t gid) const {
  for (const Group& group : groups_) {
    if (group.gid == gid) return group.name;
  }
  return std::to_string(gid);
}

User Accounts::with_groups(User user) const {
  user.groups = {user.gid};
  for (const Group& group : groups_) {
    const bool is_member = std::find(group.members.begin(), group.members.end(), user.name) != group.members.end();
    const bool is_new = std::find(user.groups.begin(), user.groups.end(), group.gid) == user.groups.end();
    if (is_member && is_new) user.groups.push_back(group.gid);
  }
  return user;
}

}  // namespace envd
