#include "cli/command.hpp"

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

std::string_view advice_for_link(const Error& error) {
  if (error.code == Code::unavailable) {
    return "Start the agent with 'envd serve', or say where it is with --address or ENVD_ADDRESS.";
  }
  if (contains(error.message, "malformed HTTP")) return "Check that --address leads to an agent or a bridge.";
  const bool cut = error.code == Code::canceled || error.os_error == ECONNRESET || error.os_error == EPIPE;
  if (cut || error.code == Code::deadline_exceeded) return "Check the link with 'envd doctor', then try again.";
  if (error.os_error == ENOSPC) return "Free some space on this machine, then try again.";
  return error.os_error != 0 ? "Check that path on this machine, and its permissions." : "";
}

std::string_view advice_for_answer(const Error& error, const Remote& remote) {
  const auto mentions = [&error](std::string_view word) { return contains(error.message, word); };
  if (mentions("API key") && !remote.uses_bridge()) return "This is a bridge: name a guest with --sandbox ID.";
  if (error.status == 502 && remote.uses_bridge()) return "See which sandboxes are running with 'envd-bridge ls'.";
  if (error.status == 507) return "Free some space in the guest, then try again.";
  if (error.message.starts_with("cwd")) return "Give -w a directory of the guest; 'envd mkdir' makes one.";
  if (mentions("allow_network_mounts")) return "Here that is --network-mounts.";
  if (mentions("cross-device")) return "To move between filesystems, use 'envd exec mv'.";
  if (mentions("shrank while")) return "Try again once nothing is writing to it.";
  if (mentions("a directory")) return "See what is there with 'envd ls -l'.";
  switch (error.code) {
    case Code::unauthenticated:
      if (mentions("username")) return "Give --user a name from the guest's /etc/passwd.";
      return "Put the sandbox's token in ENVD_ACCESS_TOKEN, or name a file that holds it with --token-file.";
    case Code::not_found:
      if (error.message.starts_with("process")) return "See what is running with 'envd ps'.";
      return "See what is there with 'envd ls'. Relative paths start at the user's home.";
    case Code::already_exists: return "Choose another name, or remove that one with 'envd rm'.";
    case Code::permission_denied:
      if (mentions("--fs-root")) return "That limit is set where the agent is started, and holds for every user.";
      return "Try another --user, and check the agent's own user.";
    case Code::resource_exhausted: return "Wait for other work to end, or raise that limit of 'envd serve'.";
    case Code::failed_precondition:
    case Code::unimplemented: return "See what this guest supports with 'envd doctor'.";
    default: return "";
  }
}

}  // namespace

std::string Invocation::advice_for(const Error& error) const {
  if (!advice.empty()) return advice;
  const std::string_view general = error.status == 0 ? advice_for_link(error) : advice_for_answer(error, remote);
  return general.empty() ? fmt::format("See 'envd {} --help'.", name) : std::string(general);
}

void Invocation::report(const Error& error) const {
  note(fmt::format("envd {}: {}", name, error.message));
  note(advice_for(error));
}

Result<> require_utf8(const std::vector<std::string>& texts) {
  for (const std::string& text : texts) {
    if (!is_utf8(text)) return fail(Code::invalid_argument, "'{}' is not UTF-8, so it cannot be sent", text);
  }
  return {};
}

}  // namespace envd::cli
