#include "bridge/guest/mount_setup.hpp"

#include "base/secret.hpp"
#include "bridge/guest/agents.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::bridge {
namespace {

constexpr Duration setup_time = 30s;

Error unable(std::string_view reason) { return fail(Code::unimplemented, "the guest cannot have mounts: {}", reason); }
constexpr std::string_view too_old = "its agent is too old; build its template again";
constexpr std::string_view not_a_guest = "its agent runs without --guest";

}  // namespace

std::string Mount::key() const {
  return to_hex(sha256(fmt::format("{}:{}{}:{}{}", path.size(), path, read_only, host_path, volume_id)).substr(0, 16));
}

Task<Result<>> set_up_mounts(Guest& guest, std::string token, Mounts mounts, Duration mount_timeout) {
  MountSetup setup{.timeout_ms = static_cast<std::uint32_t>(to_millis(mount_timeout))};
  for (const Mount& mount : mounts) setup.mounts.push_back({mount.path, mount.key(), mount.read_only});
  CO_TRY_LET(answer, co_await guest.ask("POST", "/mounts", token, to_json(setup), setup_time));
  switch (answer.head.status) {
    case 204: co_return {};
    case 400: co_return fail(Code::invalid_argument, "the guest cannot mount there: {}", reason_in(answer));
    case 404: co_return unable(too_old);
    case 412: co_return unable(not_a_guest);
    case 501: co_return unable(reason_in(answer));
    default:
      co_return fail(refused_by_agent, "the agent refused /mounts with {}: {}", answer.head.status, reason_in(answer));
  }
}

// If the agent does not respond, this succeeds and leaves the failure to /init.
Task<Result<>> check_can_mount(Guest& guest, std::string token) {
  const Result<http::Response> answer = co_await guest.ask("GET", "/capabilities", token, "", 2s);
  if (!answer || answer->head.status != 200) co_return {};
  Result<JsonObject> capabilities = JsonObject::parse(answer->body);
  if (!capabilities) co_return {};
  bool is_guest = false;
  std::optional<bool> has_fuse;
  capabilities->read("guest", is_guest).object("features").read("fuse", has_fuse);
  if (!is_guest) co_return unable(not_a_guest);
  if (has_fuse != true) co_return unable(has_fuse ? "its kernel has no FUSE" : too_old);
  co_return {};
}

}  // namespace envd::bridge
