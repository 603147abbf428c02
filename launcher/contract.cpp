#include "launcher/contract.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <cstring>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/errors.hpp"

namespace envd::launcher {
namespace {

constexpr std::array<std::string_view, 11> all_verbs = {"create",   "kill",           "pause",           "resume",
                                                        "snapshot", "share-snapshot", "forget-snapshot", "export-disk",
                                                        "status",   "templates",      "capabilities"};
constexpr std::size_t largest_request = 16 << 20;
constexpr std::size_t longest_name = 128;
constexpr std::size_t sha512_digits = 128;

bool is_plain_name(std::string_view text) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.' || c == ':' || c == '-'; };
  return !text.empty() && text.size() <= longest_name && std::isalnum(static_cast<unsigned char>(text.front())) &&
         std::ranges::all_of(text, allowed);
}

Error bad_field(std::string_view key, std::string_view expected, std::string_view value) {
  return fail(Code::invalid_argument, "{} must be {}, not '{}'", key, expected, printable(value.substr(0, 200)));
}

Result<Request> read_request() {
  TRY_LET(text, read_all(STDIN_FILENO, largest_request));
  auto fields = JsonObject::parse(text);
  if (!fields) return fields.error().with_context("stdin must be a JSON object");
  return Request(std::move(*fields));
}

void write_capabilities(JsonWriter& answer, const Launcher& launcher) {
  answer.key("verbs").begin_array();
  for (const Verb& verb : launcher.verbs) answer.value(verb.name);
  answer.value("capabilities").end_array();
  if (launcher.can_drop_memory) write_strings(answer, "options", {"memory"});
}

Result<std::string> call(const Launcher& launcher, std::string_view name) {
  std::string text;
  JsonWriter answer(text);
  answer.begin_object();
  if (name == "capabilities") {
    write_capabilities(answer, launcher);
  } else {
    const auto verb = std::ranges::find(launcher.verbs, name, &Verb::name);
    if (verb == launcher.verbs.end())
      return fail(Code::unimplemented, "the {} launcher cannot {}", launcher.name, name);
    TRY_LET(request, read_request());
    TRY(verb->run(request, answer));
  }
  answer.end_object();
  return text;
}

std::string failure_text(const Error& error) {
  // A child, such as cp or a VMM, reports a full disk only in words.
  if (error.os_error == ENOSPC || error.os_error == EDQUOT || contains(error.message, std::strerror(ENOSPC))) {
    return rest_error_body(error.with_status(507));
  }
  return rest_error_body(error.os_error == 0 ? error : error.with_status(500));
}

}  // namespace

Result<std::string> Request::text(std::string_view key) {
  std::string value;
  TRY(fields_.read(key, value).status());
  return value;
}

Result<bool> Request::flag(std::string_view key, bool fallback) {
  TRY(fields_.read(key, fallback).status());
  return fallback;
}

Result<std::string> Request::name(std::string_view key) {
  TRY_LET(value, text(key));
  if (!is_plain_name(value)) return bad_field(key, "a plain name", value);
  return value;
}

bool Request::names_snapshot() {
  const auto id = text("snapshotID");
  return !id || !id->empty();
}

Result<std::string> Request::template_id(const std::vector<std::string>& known) {
  TRY_LET(id, text("templateID"));
  if (id.empty()) return bad_field("templateID", "a name", id);
  if (std::ranges::find(known, id) != known.end()) return id;
  return fail(Code::not_found, "template {} was not found; there are: {}", printable(id),
              known.empty() ? "none" : join(known, ", "));
}

Result<std::string> Request::path() {
  TRY_LET(value, text("path"));
  if (!value.starts_with('/')) return bad_field("path", "absolute", value);
  return value;
}

Result<std::string> Request::shared_directory() {
  TRY_LET(value, text("sharedDirectory"));
  if (!value.empty() && !value.starts_with('/')) return bad_field("sharedDirectory", "absolute", value);
  return value;
}

Result<> Request::read_count(std::string_view key, std::int64_t& target) {
  std::int64_t count = 0;
  TRY(fields_.read(key, count).status());
  if (count < 0) return fail(Code::invalid_argument, "{} must be a count, not {}", key, count);
  if (count > 0) target = count;
  return {};
}

Result<std::string> Request::token_hash() {
  TRY_LET(hash, text("tokenSha512"));
  const auto is_digit = [](unsigned char c) { return std::isxdigit(c) != 0; };
  if (hash.empty() || (hash.size() == sha512_digits && std::ranges::all_of(hash, is_digit))) return hash;
  // Not quoted: it may be the token itself, sent by mistake.
  return fail(Code::invalid_argument, "tokenSha512 must be {} hex digits", sha512_digits);
}

int serve(const Launcher& launcher, Arguments arguments) {
  if (arguments.size() != 1 || std::ranges::find(all_verbs, arguments.front()) == all_verbs.end()) {
    warn(fmt::format("usage: {} {} < request.json", launcher.name, join({all_verbs.begin(), all_verbs.end()}, "|")));
    return 2;
  }
  const Result<std::string> answer = call(launcher, arguments.front());
  const Result<> written =
      write_all(STDOUT_FILENO, printable_json(answer ? *answer : failure_text(answer.error())) + "\n");
  return answer && written ? 0 : 1;
}

void write_size(JsonWriter& answer, const Size& size) {
  answer.member("cpuCount", size.cpu_count).member("memoryMB", size.memory_mb).member("diskSizeMB", size.disk_mb);
}

void write_templates(JsonWriter& answer, const std::vector<ListedTemplate>& templates) {
  answer.key("templates").begin_array();
  for (const ListedTemplate& listed : templates) {
    answer.begin_object().member("templateID", listed.id);
    write_strings(answer, "aliases", listed.aliases);
    write_size(answer, listed.size);
    if (!listed.build_id.empty()) answer.member("buildID", listed.build_id);
    if (!listed.directory.empty()) write_time(answer.member("directory", listed.directory), "builtAt", listed.built_at);
    answer.end_object();
  }
  answer.end_array();
}

void write_status(JsonWriter& answer, const GuestStatus& status) {
  if (status.state == GuestStatus::State::exited) {
    answer.member("state", "exited").member("reason", status.reason).member("console", status.console);
  } else {
    answer.member("state", status.state == GuestStatus::State::paused ? "paused" : "running");
  }
}

std::string setting(const char* variable, std::string_view fallback) {
  const char* value = std::getenv(variable);
  return std::string(value && *value ? value : fallback);
}

void warn(std::string_view message) {
  std::string text;
  for (const std::string_view line : split(message, '\n')) text += printable(line) + '\n';
  std::ignore = write_all(STDERR_FILENO, text);
}

}  // namespace envd::launcher
