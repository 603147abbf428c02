#include <algorithm>

#include "base/log.hpp"
#include "bridge/api/node_calls.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/views.hpp"

namespace envd::bridge {
namespace {

struct VolumeBody {
  std::string name;
  std::string driver;

  void describe(Fields& f) { f.add("name", name).add("driver", driver); }
};

// In CubeSandbox, a volume's name is its id.
VolumeView to_view(const Call& call, const mounts::Volume& volume, std::string token = {}) {
  return {call.dialect == Dialect::cubesandbox ? volume.name : volume.id, volume.name, shown_team(volume.team),
          std::move(token)};
}

// Returns the id of a sandbox that mounts the volume, or an empty string. Fails if any node does not respond.
Task<Result<std::string>> sandbox_that_mounts(Services& services, std::string volume_id) {
  if (services.cluster) {
    const Inquiry inquiry{.volume_id = volume_id};
    const auto reports = co_await inquire(*services.cluster, inquiry);
    for (const auto& [node, report] : reports) {
      if (!report) co_return report.error().with_context("cannot tell whether it is mounted").with_status(503);
      if (!report->sandbox_id.empty()) co_return report->sandbox_id;
    }
  }
  co_return sandbox_with_volume(services.fleet, volume_id);
}

}  // namespace

Task<Result<Reply>> create_volume(Call& call) {
  CO_TRY_LET(body, read_body<VolumeBody>(call));
  if (!body.driver.empty() && body.driver != "local") {
    co_return fail(Code::unimplemented, "this bridge keeps volumes on its own disk; leave driver out, or give 'local'");
  }
  const auto reservation = co_await call.services.admission.admit(call.team.name, call.services.volumes.size_of_each());
  CO_TRY(reservation);
  CO_TRY_LET(volume, co_await call.services.volumes.create(body.name, call.team.name));
  log::info("volume created", {{"volumeID", volume->id}});
  co_return json_reply(201, to_view(call, *volume, volume->token));
}

Task<Result<Reply>> list_volumes(Call& call) {
  CO_TRY(call.services.volumes.check_offered());
  std::vector<VolumeView> views;
  for (const auto& [id, volume] : call.services.volumes.all()) {
    if (may_see(call.team.name, volume->team)) views.push_back(to_view(call, *volume));
  }
  co_return json_reply(200, views);
}

Task<Result<Reply>> get_volume(Call& call) {
  CO_TRY_LET(volume, call.services.volumes.find(call.id, call.team.name));
  co_return json_reply(200, to_view(call, *volume, volume->token));
}

Task<Result<Reply>> delete_volume(Call& call) {
  CO_TRY_LET(volume, call.services.volumes.find(call.id, call.team.name));
  const std::string id = volume->id;
  CO_TRY_LET(user, co_await sandbox_that_mounts(call.services, id));
  if (!user.empty())
    co_return fail(Code::failed_precondition, "volume '{}' is mounted in sandbox '{}'", volume->name, user);
  volume.reset();
  CO_TRY(co_await call.services.volumes.remove(id));
  log::info("volume deleted", {{"volumeID", id}});
  co_return Reply(204);
}

}  // namespace envd::bridge
