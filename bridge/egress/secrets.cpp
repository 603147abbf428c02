#include "bridge/egress/secrets.hpp"

#include <algorithm>

#include "base/blocking.hpp"
#include "base/fd.hpp"
#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/shared/state_file.hpp"

namespace envd::egress {
namespace {

constexpr std::ptrdiff_t max_secrets = 10'000;  // for each team

Result<Secret> from_file(const std::string& path) {
  TRY_LET(text, read_file(path));
  Secret secret;
  TRY(read_state_file(text, secret));
  return secret;
}

Result<std::vector<Secret>> read_secrets(const std::string& directory) {
  TRY_LET(names, list_names(directory));
  std::vector<Secret> secrets;
  for (const std::string& name : names) {
    if (!name.ends_with(".json")) continue;
    Result<Secret> secret = from_file(fmt::format("{}/{}", directory, name));
    if (!secret) log::error("skipped a secret", {{"file", name}, {"error", secret.error().message}});
    if (secret) secrets.push_back(std::move(*secret));
  }
  return secrets;
}

}  // namespace

Task<Result<>> Secrets::load(Storage storage) {
  if (storage.directory.empty()) co_return {};
  directory_ = storage.directory + "/secrets";
  CO_TRY(make_private_directory(directory_));
  if (storage.is_shared) records_.share(directory_ + ".version");
  co_return co_await records_.load();
}

Task<Result<>> Secrets::reload() {
  auto job = [directory = directory_] { return read_secrets(directory); };
  CO_TRY_LET(secrets, co_await blocking(job));
  const auto before = std::exchange(values_, {});
  by_id_.clear();
  for (const Secret& secret : secrets) keep(secret);
  if (!std::ranges::includes(values_, before)) changed_.notify();
  co_return {};
}

Result<Secret> Secrets::find(std::string_view id_or_name, std::string_view team) const {
  const std::string name = to_lower(id_or_name);
  for (const auto& [id, secret] : by_id_) {
    if (id == id_or_name ? may_see(team, secret.team) : secret.name == name && secret.team == team) return secret;
  }
  return fail(Code::not_found, "there is no secret '{}'", excerpt(id_or_name));
}

const std::string* Secrets::value_of(const std::string& reference, const std::string& team) const {
  const auto found = values_.find({team, reference});
  return found == values_.end() ? nullptr : &found->second;
}

void Secrets::keep(const Secret& secret) {
  by_id_[secret.id] = secret;
  values_[{secret.team, secret.reference()}] = secret.value;
}

Task<Result<Secret>> Secrets::save(Secret secret) {
  secret.updated_at = Timestamp::now();
  if (secret.version == 1) secret.created_at = secret.updated_at;
  auto job = [path = path_of(secret), text = write_state_file(secret)] { return replace_file(path, text, 0600); };
  Result<> saved;
  if (!directory_.empty()) saved = co_await blocking(job);
  if (!saved) co_return fail(Code::internal, "cannot save the secret: {}", saved.error().message);
  keep(secret);
  if (secret.version > 1) changed_.notify();
  co_return secret;
}

Task<Result<Secret>> Secrets::create(Secret secret, bool is_randomized) {
  const auto turn = co_await records_.take_turn();
  CO_TRY(turn);
  if (find(secret.name, secret.team)) co_return fail(Code::already_exists, "the secret '{}' exists", secret.name);
  const auto is_teams = [&](const auto& entry) { return entry.second.team == secret.team; };
  if (std::ranges::count_if(by_id_, is_teams) >= max_secrets)
    co_return fail(Code::resource_exhausted, "there are {} secrets", max_secrets);
  secret.id = "sec_" + random_id(20);
  if (is_randomized) secret.random = random_id(32);
  co_return co_await save(std::move(secret));
}

Task<Result<Secret>> Secrets::update(std::string id_or_name, std::string team, std::string value,
                                     std::optional<StringMap> metadata) {
  const auto turn = co_await records_.take_turn();
  CO_TRY(turn);
  CO_TRY_LET(secret, find(id_or_name, team));
  secret.value = std::move(value);
  if (metadata) secret.metadata = std::move(*metadata);
  ++secret.version;
  co_return co_await save(std::move(secret));
}

Task<Result<>> Secrets::remove(std::string id_or_name, std::string team) {
  const auto turn = co_await records_.take_turn();
  CO_TRY(turn);
  CO_TRY_LET(secret, find(id_or_name, team));
  auto job = [directory = directory_, path = path_of(secret)] { return remove_file(directory, path); };
  if (!directory_.empty()) CO_TRY(co_await blocking(job));
  values_.erase({secret.team, secret.reference()});
  by_id_.erase(secret.id);
  changed_.notify();
  co_return {};
}

}  // namespace envd::egress
