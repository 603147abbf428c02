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

Result<std::string> plain_name(std::string_view key, const std::string& value) {
  if (!is_plain_name(value)) return bad_field(key, "a plain name", value);
  return value;
}

Result<> check_optional_members(const Request& request) {
  const auto is_digit = [](unsigned char c) { return std::isxdigit(c) != 0; };
  const std::string& hash = request.token_sha512;
  // The error does not quote the value: it may be the token itself, sent by mistake.
  if (!hash.empty() && (hash.size() != sha512_digits || !std::ranges::all_of(hash, is_digit)))
    return fail(Code::invalid_argument, "tokenSha512 must be {} hex digits", sha512_digits);
  for (const auto& [key, count] : {std::pair("cpuCount", request.cpu_count), {"memoryMB", request.memory_mb}}) {
    if (count < 0) return fail(Code::invalid_argument, "{} must be a count, not {}", key, count);
  }
  if (!request.shared_directory.empty() && !request.shared_directory.starts_with('/'))
    return bad_field("sharedDirectory", "absolute", request.shared_directory);
  return {};
}

Result<Request> read_request() {
  TRY_LET(text, read_all(STDIN_FILENO, largest_request));
  auto fields = JsonObject::parse(text);
  if (!fields) return fields.error().with_context("stdin must be a JSON object");
  Request request;
  TRY(fields->read(request).status());
  TRY(check_optional_members(request));
  return request;
}

LauncherCapabilities capabilities_of(const Launcher& launcher) {
  LauncherCapabilities capabilities;
  for (const Verb& verb : launcher.verbs) capabilities.verbs.emplace_back(verb.name);
  capabilities.verbs.emplace_back("capabilities");
  if (launcher.can_drop_memory) capabilities.options = {"memory"};
  return capabilities;
}

Result<std::string> call(const Launcher& launcher, std::string_view name) {
  if (name == "capabilities") return to_plain_json(capabilities_of(launcher));
  const auto verb = std::ranges::find(launcher.verbs, name, &Verb::name);
  if (verb == launcher.verbs.end()) return fail(Code::unimplemented, "the {} launcher cannot {}", launcher.name, name);
  TRY_LET(request, read_request());
  return verb->run(request);
}

std::string failure_text(const Error& error) {
  // A child, such as cp or a VMM, reports a full disk only in its message, not by errno.
  if (error.os_error == ENOSPC || error.os_error == EDQUOT || contains(error.message, std::strerror(ENOSPC))) {
    return rest_error_body(error.with_status(507));
  }
  return rest_error_body(error.os_error == 0 ? error : error.with_status(500));
}

}  // namespace

Result<std::string> Request::checked_sandbox_id() const { return plain_name("sandboxID", sandbox_id); }
Result<std::string> Request::checked_snapshot_id() const { return plain_name("snapshotID", snapshot_id); }

Result<std::string> Request::checked_template_id(const std::vector<std::string>& known) const {
  if (template_id.empty()) return bad_field("templateID", "a name", template_id);
  if (std::ranges::find(known, template_id) != known.end()) return template_id;
  return fail(Code::not_found, "template {} was not found; there are: {}", printable(template_id),
              known.empty() ? "none" : join(known, ", "));
}

Result<std::string> Request::checked_path() const {
  if (!path.starts_with('/')) return bad_field("path", "absolute", path);
  return path;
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
