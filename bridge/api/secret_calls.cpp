// The /secrets calls. No response includes a secret's value.
#include "base/text.hpp"
#include "bridge/api/paging.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/views.hpp"
#include "bridge/egress/policy/placeholders.hpp"

namespace envd::bridge {
namespace {

using egress::Secret;

constexpr std::size_t largest_metadata = 8 << 10;

SecretView to_view(const Secret& secret) {
  return {secret.id,         secret.name,      shown_team(secret.team),
          secret.version,    secret.metadata,  !secret.random.empty(),
          secret.created_at, secret.updated_at};
}

Reply secret_reply(int status, const Secret& secret, bool with_placeholder) {
  SecretView view = to_view(secret);
  if (with_placeholder) view.placeholder = egress::placeholder_for(secret.reference());
  return json_reply(status, view);
}

struct SecretContent {
  std::string value;
  std::optional<StringMap> metadata;

  void describe(Fields& f) { f.required("value", value).add("metadata", metadata).validated(*this); }
  void validate(JsonObject& source) const {
    if (value.empty() || value.size() > egress::Secrets::longest_value)
      source.reject("value", fmt::format("must have from 1 to {} bytes", egress::Secrets::longest_value));
    if (source.raw("metadata").size() > largest_metadata)
      source.reject("metadata", fmt::format("is larger than {} bytes", largest_metadata));
  }
};

struct NewSecret {
  std::string name;
  bool is_randomized = false;
  SecretContent content;

  void describe(Fields& f) {
    content.describe(f.required("name", name).add("randomizedPlaceholder", is_randomized).validated(*this));
  }
  void validate(JsonObject& source) {
    name = to_lower(trim(name));
    if (!egress::is_secret_name(name) || name.starts_with("sec_"))
      source.reject("name", "must be 1 to 128 letters, digits, hyphens and underscores, and not start with sec_");
  }
};

}  // namespace

Task<Result<Reply>> create_secret(Call& call) {
  CO_TRY_LET(egress, egress_of(call));
  CO_TRY_LET(body, read_body<NewSecret>(call));
  Secret secret{.team = call.team.name};
  secret.name = body.name;
  secret.value = body.content.value;
  secret.metadata = body.content.metadata.value_or(StringMap());
  CO_TRY_LET(created, co_await egress->secrets().create(std::move(secret), body.is_randomized));
  co_return secret_reply(201, created, true);
}

Task<Result<Reply>> get_secret(Call& call) {
  CO_TRY_LET(egress, egress_of(call));
  CO_TRY_LET(secret, egress->secrets().find(call.id, call.team.name));
  co_return secret_reply(200, secret, equals_ignoring_case(call.query.get("includePlaceholder"), "true"));
}

Task<Result<Reply>> update_secret(Call& call) {
  CO_TRY_LET(egress, egress_of(call));
  CO_TRY_LET(body, read_body<SecretContent>(call));
  CO_TRY_LET(secret, co_await egress->secrets().update(call.id, call.team.name, body.value, body.metadata));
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
  co_return page_of(secrets, paging, to_view);
}

}  // namespace envd::bridge
