#include "bridge/egress/secrets.hpp"

#include <algorithm>

#include "base/blocking.hpp"
#include "base/fd.hpp"
#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::egress {
namespace {

constexpr std::int64_t format_version = 1;
constexpr std::size_t most_secrets = 10'000;

std::string to_file(const Secret& secret) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("version", format_version).member("secretID", secret.id).member("name", secret.name);
  json.member("value", secret.value).member("random", secret.random).member("currentVersion", secret.version);
  write_map(json, "metadata", secret.metadata);
  write_time(json, "createdAt", secret.created_at);
  write_time(json, "updatedAt", secret.updated_at).end_object();
  return text + "\n";
}

Result<Secret> from_file(const std::string& path) {
  TRY_LET(text, read_file(path));
  TRY_LET(file, JsonObject::parse(text));
  Secret secret;
  std::int64_t version = 0;
  file.require("version", version).require("secretID", secret.id).require("name", secret.name);
  if (version > format_version) file.reject("version", "is newer than this bridge");
  file.require("value", secret.value).require("random", secret.random).require("currentVersion", secret.version);
  file.read("metadata", secret.metadata).require("createdAt", secret.created_at);
  TRY(file.require("updatedAt", secret.updated_at).status());
  return secret;
}

}  // namespace

Result<> Secrets::load(std::string directory) {
  directory_ = std::move(directory);
  TRY_LET(names, list_names(directory_));
  for (const std::string& name : names) {
    if (!name.ends_with(".json")) continue;
    const Result<Secret> secret = from_file(directory_ + "/" + name);
    if (secret) keep(*secret);
    if (!secret) log::error("skipped a secret", {{"file", name}, {"error", secret.error().message}});
  }
  return {};
}

Result<Secret> Secrets::find(std::string_view id_or_name) const {
  auto found = by_name_.find(to_lower(id_or_name));
  if (found == by_name_.end()) {
    found = std::ranges::find_if(by_name_, [&](const auto& entry) { return entry.second.id == id_or_name; });
  }
  if (found == by_name_.end()) return fail(Code::not_found, "there is no secret '{}'", excerpt(id_or_name));
  return found->second;
}

const std::string* Secrets::value_of(const std::string& reference) const {
  const auto found = values_.find(reference);
  return found == values_.end() ? nullptr : &found->second;
}

void Secrets::keep(const Secret& secret) {
  by_name_[secret.name] = secret;
  values_[secret.reference()] = secret.value;
}

Task<Result<Secret>> Secrets::save(Secret secret) {
  secret.updated_at = Timestamp::now();
  if (secret.version == 1) secret.created_at = secret.updated_at;
  auto job = [path = path_of(secret), text = to_file(secret)] { return replace_file(path, text, 0600); };
  Result<> saved;
  if (!directory_.empty()) saved = co_await blocking(job);
  if (!saved) co_return fail(Code::internal, "cannot save the secret: {}", saved.error().message);
  keep(secret);
  if (secret.version > 1) changed_.notify();
  co_return secret;
}

Task<Result<Secret>> Secrets::create(Secret secret, bool is_randomized) {
  const Mutex::Lock turn = co_await changing_.lock();
  if (by_name_.contains(secret.name)) co_return fail(Code::already_exists, "the secret '{}' exists", secret.name);
  if (by_name_.size() >= most_secrets) co_return fail(Code::resource_exhausted, "there are {} secrets", most_secrets);
  secret.id = "sec_" + random_id(20);
  if (is_randomized) secret.random = random_id(32);
  co_return co_await save(std::move(secret));
}

Task<Result<Secret>> Secrets::update(std::string id_or_name, std::string value, std::optional<StringMap> metadata) {
  const Mutex::Lock turn = co_await changing_.lock();
  CO_TRY_LET(secret, find(id_or_name));
  secret.value = std::move(value);
  if (metadata) secret.metadata = std::move(*metadata);
  ++secret.version;
  co_return co_await save(std::move(secret));
}

Task<Result<>> Secrets::remove(std::string id_or_name) {
  const Mutex::Lock turn = co_await changing_.lock();
  CO_TRY_LET(secret, find(id_or_name));
  auto job = [directory = directory_, path = path_of(secret)] { return remove_file(directory, path); };
  if (!directory_.empty()) CO_TRY(co_await blocking(job));
  values_.erase(secret.reference());
  by_name_.erase(secret.name);
  changed_.notify();
  co_return {};
}

}  // namespace envd::egress
