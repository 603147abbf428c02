// /secrets. No answer has a value in it.
#include "base/text.hpp"
#include "bridge/api/paging.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/views.hpp"
#include "bridge/egress/policy/placeholders.hpp"

namespace envd::bridge {
namespace {

using egress::Secret;

constexpr std::size_t largest_metadata = 8 << 10;

void write_fields(JsonWriter& json, const Secret& secret) {
  json.member("secretID", secret.id).member("name", secret.name).member("currentVersion", secret.version);
  write_map(json, "metadata", secret.metadata).member("randomizedPlaceholder", !secret.random.empty());
  write_team(json, secret.team);
  write_time(json, "createdAt", secret.created_at);
  write_time(json, "updatedAt", secret.updated_at);
}

void write_listed_secret(JsonWriter& json, const Secret& secret) {
  write_fields(json.begin_object(), secret);
  json.end_object();
}

Reply secret_reply(int status, const Secret& secret, bool with_placeholder) {
  Reply reply(status);
  JsonWriter json(reply.body);
  write_fields(json.begin_object(), secret);
  if (with_placeholder) json.member("placeholder", egress::placeholder_for(secret.reference()));
  json.end_object();
  return reply;
}

void read_content(JsonObject& body, std::string& value, std::optional<StringMap>& metadata) {
  body.require("value", value).read("metadata", metadata);
  if (value.empty() || value.size() > egress::Secrets::longest_value) {
    body.reject("value", fmt::format("must have from 1 to {} bytes", egress::Secrets::longest_value));
  }
  if (body.raw("metadata").size() > largest_metadata) {
    body.reject("metadata", fmt::format("is larger than {} bytes", largest_metadata));
  }
}

}  // namespace

Task<Result<Reply>> create_secret(Call& call) {
  CO_TRY_LET(egress, egress_of(call));
  Secret secret{.team = call.team.name};
  std::optional<StringMap> metadata;
  bool is_randomized = false;
  call.body.require("name", secret.name).read("randomizedPlaceholder", is_randomized);
  secret.name = to_lower(trim(secret.name));
  if (!egress::is_secret_name(secret.name) || secret.name.starts_with("sec_")) {
    call.body.reject("name", "must be 1 to 128 letters, digits, hyphens and underscores, and not start with sec_");
  }
  read_content(call.body, secret.value, metadata);
  CO_TRY(finish(call.body));
  secret.metadata = metadata.value_or(StringMap());
  CO_TRY_LET(created, co_await egress->secrets().create(std::move(secret), is_randomized));
  co_return secret_reply(201, created, true);
}

Task<Result<Reply>> get_secret(Call& call) {
  CO_TRY_LET(egress, egress_of(call));
  CO_TRY_LET(secret, egress->secrets().find(call.id, call.team.name));
  co_return secret_reply(200, secret, equals_ignoring_case(call.query.get("includePlaceholder"), "true"));
}

Task<Result<Reply>> update_secret(Call& call) {
  CO_TRY_LET(egress, egress_of(call));
  std::string value;
  std::optional<StringMap> metadata;
  read_content(call.body, value, metadata);
  CO_TRY(finish(call.body));
  CO_TRY_LET(secret, co_await egress->secrets().update(call.id, call.team.name, std::move(value), std::move(metadata)));
  co_return secret_reply(200, secret, false);
}

Task<Result<Reply>> delete_secret(Call& call) {
  CO_TRY_LET(egress, egress_of(call));
  CO_TRY(co_await egress->secrets().remove(call.id, call.team.name));
  co_return Reply(204);
}

Task<Result<Reply>> list_secrets(Call& call) {
  CO_TRY_LET(egress, egress_of(call));
  CO_TRY_LET(paging, read_paging(call));
  std::map<Place, const Secret*> secrets;
  for (const auto& [id, secret] : egress->secrets().all()) {
    if (may_see(call.team.name, secret.team)) secrets[{secret.created_at, id}] = &secret;
  }
  co_return page_of(secrets, paging, write_listed_secret);
}

}  // namespace envd::bridge
