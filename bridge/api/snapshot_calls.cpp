#include "bridge/api/call.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/views.hpp"
#include "rpc/errors.hpp"

namespace envd::bridge {
namespace {

constexpr std::int64_t most_forks = 100;
constexpr std::size_t longest_name = 256;

}  // namespace

Task<Result<Reply>> create_snapshot(Call& call) {
  std::string name;
  call.body.read("name", name);
  if (name.size() > longest_name) call.body.reject("name", "is longer than 256 bytes");
  CO_TRY(refuse_false(call.body, "memory", "a cold boot"));
  CO_TRY(finish(call.body));
  CO_TRY_LET(held, co_await call.services.fleet.hold(call.id));
  CO_TRY_LET(snapshot, co_await call.services.snapshots.take(held, std::move(name)));
  Reply reply(201);
  JsonWriter json(reply.body);
  write_snapshot(json, snapshot);
  co_return std::move(reply);
}

Task<Result<Reply>> delete_snapshot(Call& call) {
  CO_TRY(co_await call.services.snapshots.remove(call.id));
  co_return Reply(204);
}

Task<Result<Reply>> fork_sandbox(Call& call) {
  std::int64_t count = 1;
  call.body.read("count", count);
  if (count < 1 || count > most_forks) call.body.reject("count", "must be from 1 to 100");
  const Lifetime lifetime = read_initial_lifetime(call.body).value_or(default_lifetime);
  CO_TRY(finish(call.body));
  CO_TRY_LET(held, co_await call.services.fleet.hold(call.id));
  CO_TRY_LET(forks, co_await call.services.snapshots.fork(std::move(held), count, lifetime));

  Reply reply(201);
  JsonWriter json(reply.body);
  json.begin_array();
  for (const Result<SandboxPtr>& forked : forks) {
    json.begin_object();
    if (forked) {
      write_sandbox(json.key("sandbox"), (*forked)->record(), call);
    } else {
      json.key("error").begin_object().member("code", rest_status(forked.error()));
      json.member("message", forked.error().message).end_object();
    }
    json.end_object();
  }
  json.end_array();
  co_return std::move(reply);
}

Task<Result<Reply>> roll_back_sandbox(Call& call) {
  std::string snapshot_id;
  CO_TRY(finish(call.body.require("snapshotID", snapshot_id)));
  CO_TRY_LET(held, co_await call.services.fleet.hold(call.id));
  CO_TRY(co_await call.services.snapshots.roll_back(held, snapshot_id));
  Reply reply(200);
  JsonWriter json(reply.body);
  json.begin_object().member("sandboxID", call.id).member("snapshotID", snapshot_id);
  json.member("status", "success").end_object();
  co_return std::move(reply);
}

}  // namespace envd::bridge
