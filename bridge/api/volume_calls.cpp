#include <algorithm>

#include "base/log.hpp"
#include "bridge/api/call.hpp"
#include "bridge/api/requests.hpp"

namespace envd::bridge {
namespace {

// In CubeSandbox, a volume's name is its id.
void write_identity(JsonWriter& json, const Call& call, const mounts::Volume& volume) {
  json.member("volumeID", call.dialect == Dialect::cubesandbox ? volume.name : volume.id).member("name", volume.name);
}

Reply volume_reply(int status, const Call& call, const mounts::Volume& volume) {
  Reply reply(status);
  JsonWriter json(reply.body);
  write_identity(json.begin_object(), call, volume);
  json.member("token", volume.token).end_object();
  return reply;
}

}  // namespace

Task<Result<Reply>> create_volume(Call& call) {
  std::string name;
  std::string driver;
  CO_TRY(finish(call.body.read("name", name).read("driver", driver)));
  if (!driver.empty() && driver != "local") {
    co_return fail(Code::unimplemented, "this bridge keeps volumes on its own disk; leave driver out, or give 'local'");
  }
  CO_TRY_LET(volume, co_await call.services.volumes.create(std::move(name)));
  log::info("volume created", {{"volumeID", volume->id}});
  co_return volume_reply(201, call, *volume);
}

Task<Result<Reply>> list_volumes(Call& call) {
  CO_TRY(call.services.volumes.check_offered());
  Reply reply(200);
  JsonWriter json(reply.body);
  json.begin_array();
  for (const auto& [id, volume] : call.services.volumes.all()) {
    write_identity(json.begin_object(), call, *volume);
    json.end_object();
  }
  json.end_array();
  co_return std::move(reply);
}

Task<Result<Reply>> get_volume(Call& call) {
  CO_TRY_LET(volume, call.services.volumes.find(call.id));
  co_return volume_reply(200, call, *volume);
}

Task<Result<Reply>> delete_volume(Call& call) {
  CO_TRY_LET(volume, call.services.volumes.find(call.id));
  const std::string id = volume->id;
  for (const auto& [sandbox_id, sandbox] : call.services.fleet.all()) {
    if (std::ranges::count(sandbox->record().access.mounts, id, &Mount::volume_id) == 0) continue;
    co_return fail(Code::failed_precondition, "volume '{}' is mounted in sandbox '{}'", volume->name, sandbox_id);
  }
  volume.reset();
  CO_TRY(co_await call.services.volumes.remove(id));
  log::info("volume deleted", {{"volumeID", id}});
  co_return Reply(204);
}

}  // namespace envd::bridge
