// POST /mounts and /mounts/attach.
#include "agent/machine/handlers.hpp"
#include "agent/machine/machine.hpp"

namespace envd::agent {
namespace {

constexpr std::size_t largest_setup = 256 << 10;

// A mounted host folder appears to be owned by the default user, so git's ownership check would fail for root.
void let_git_trust_mounts(Sandbox& sandbox) {
  if (sandbox.image_variables.contains("GIT_CONFIG_COUNT")) return;
  sandbox.image_variables.insert(
      {{"GIT_CONFIG_COUNT", "1"}, {"GIT_CONFIG_KEY_0", "safe.directory"}, {"GIT_CONFIG_VALUE_0", "*"}});
}

}  // namespace

Task<Result<>> set_up_mounts(Call& call) {
  CO_TRY_LET(machine, machine_for(call.agent, "/mounts"));
  MountSetup setup;
  CO_TRY(co_await call.read_json(setup, largest_setup));
  if (!setup.mounts.empty()) let_git_trust_mounts(call.agent.sandbox);
  CO_TRY(co_await machine->host_mounts.set(std::move(setup)));
  call.exchange.respond(204);
  co_return {};
}

Task<Result<>> attach_mount(Call& call) {
  CO_TRY_LET(machine, machine_for(call.agent, "/mounts"));
  CO_TRY(require_upgrade(call, mount_protocol));
  const auto relay = machine->host_mounts.find(call.query.get("key"));
  if (!relay) co_return fail(Code::not_found, "nothing with that key is mounted");
  const Result<User> user = call.agent.sandbox.find_user("");
  CO_TRY_LET(stream, co_await call.exchange.upgrade(std::string(mount_protocol)));
  CO_TRY_LET(socket, duplicate(stream->fd()));
  relay->attach(std::move(socket), user ? *user : User());
  co_return {};
}

}  // namespace envd::agent
