#include "cli/entries.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace envd::cli {
namespace {

constexpr std::size_t permission_places = 9;

// The type and special-bit letters before the nine rwx characters.
std::string_view marks_of(const msg::EntryInfo& entry) {
  const std::string_view all = entry.permissions;
  return all.substr(0, all.size() - std::min(all.size(), permission_places));
}

}  // namespace

Task<Result<msg::EntryInfo>> stat_remote(Remote& remote, std::string path) {
  const msg::PathRequest request{std::move(path)};
  msg::EntryResponse response;
  CO_TRY(co_await remote.call("/filesystem.Filesystem/Stat", request, response));
  co_return std::move(response.entry).value_or(msg::EntryInfo());
}

Task<Result<std::optional<msg::EntryInfo>>> find_remote(Remote& remote, std::string path) {
  auto entry = co_await stat_remote(remote, std::move(path));
  if (entry) co_return std::optional(std::move(*entry));
  if (entry.error().code != Code::not_found) co_return entry.error();
  co_return std::optional<msg::EntryInfo>();
}

std::string_view kind_of(const msg::EntryInfo& entry) {
  if (entry.symlink_target) return "symlink";
  if (entry.type == msg::FileType::directory) return "directory";
  return entry.type == msg::FileType::file ? "file" : "other";
}

std::string mode_letters(const msg::EntryInfo& entry) {
  const std::string_view marks = marks_of(entry);
  if (marks.empty()) return entry.permissions;
  std::string letters = "-" + entry.permissions.substr(marks.size());
  for (const std::string_view type : {"dd", "Ll", "Db", "cc", "pp", "Ss"}) {
    if (contains(marks, type.substr(0, 1))) letters[0] = type[1];
  }
  const auto fold = [&](std::string_view mark, std::size_t place, char letter) {
    if (contains(marks, mark)) letters[place] = letters[place] == 'x' ? letter : to_upper(letter);
  };
  fold("u", 3, 's');
  fold("g", 6, 's');
  fold("t", 9, 't');
  return letters;
}

std::string mode_digits(const msg::EntryInfo& entry) {
  const std::string_view marks = marks_of(entry);
  const int special = (contains(marks, "u") ? 4 : 0) + (contains(marks, "g") ? 2 : 0) + (contains(marks, "t") ? 1 : 0);
  // Not `entry.mode`, which for a link is that of its target.
  int bits = 0;
  for (const char place : entry.permissions.substr(marks.size())) bits = bits * 2 + (place == '-' ? 0 : 1);
  return fmt::format("{}{:03o}", special, bits);
}

void write_entry(JsonWriter& json, const msg::EntryInfo& entry) {
  json.begin_object().member("name", entry.name).member("path", entry.path).member("type", kind_of(entry));
  json.member("size", entry.size).member("mode", mode_digits(entry));
  json.member("owner", entry.owner).member("group", entry.group);
  json.member("modified", to_rfc3339(entry.modified_time.value_or(Timestamp())));
  if (entry.symlink_target) json.member("target", *entry.symlink_target);
  if (!entry.metadata.empty()) {
    json.key("metadata").begin_object();
    for (const auto& [key, value] : entry.metadata) json.member(key, value);
    json.end_object();
  }
  json.end_object();
}

Result<> PathCommand::check(const std::vector<std::string>& operands) {
  // To the agent an empty path means the working directory; here it is most likely a variable that was not set.
  if (std::find(operands.begin(), operands.end(), "") != operands.end()) {
    return fail(Code::invalid_argument, "a path is empty");
  }
  return require_utf8(operands);
}

Task<Result<int>> PathCommand::run(Invocation& invocation) {
  int code = 0;
  for (const std::string& path : invocation.operands) {
    const Result<> outcome = co_await visit(invocation, path);
    if (outcome) continue;
    const Error& error = outcome.error();
    const bool is_about_path = error.status != 0 || !invocation.advice.empty();
    if (!is_about_path || error.code == Code::unauthenticated || error.code == Code::unavailable) co_return error;
    invocation.report(error);
    invocation.advice.clear();
    code = 1;
  }
  co_return code;
}

}  // namespace envd::cli
