// Secrets that egress rules inject into requests. They leave the host only for the servers that those rules name.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "bridge/shared/shared_records.hpp"
#include "bridge/shared/storage.hpp"
#include "bridge/teams/team.hpp"
#include "rpc/json_object.hpp"

namespace envd::egress {

struct Secret {
  // What goes inside its placeholder.
  std::string reference() const { return random.empty() ? name : "v2." + random; }

  std::string id;
  std::string team{operator_team};
  std::string name;
  std::string value;
  std::string random;  // set for a randomized placeholder; the name then does not resolve
  std::int64_t version = 1;
  StringMap metadata;
  Timestamp created_at;
  Timestamp updated_at;

  // The format of the state file, which includes the value.
  void describe(Fields& f) {
    f.required("secretID", id).add("teamID", team).required("name", name).required("value", value);
    f.required("random", random).required("currentVersion", version).add("metadata", metadata);
    f.required("createdAt", created_at).required("updatedAt", updated_at);
  }
};

// A change is written to disk before it takes effect, and must not be cancelled.
class Secrets {
 public:
  static constexpr std::size_t longest_value = 16 << 10;

  // With no directory, secrets are kept only in memory.
  Task<Result<>> load(Storage storage);
  Task<Result<>> refresh() { return records_.refresh(); }

  const std::map<std::string, Secret>& all() const { return by_id_; }
  Result<Secret> find(std::string_view id_or_name, std::string_view team) const;
  // Null if the team has no secret with this placeholder.
  const std::string* value_of(const std::string& reference, const std::string& team) const;

  // Uses only the team, name, value and metadata of `secret`.
  Task<Result<Secret>> create(Secret secret, bool is_randomized);
  Task<Result<Secret>> update(std::string id_or_name, std::string team, std::string value,
                              std::optional<StringMap> metadata);
  Task<Result<>> remove(std::string id_or_name, std::string team);
  // Ends when a secret is next updated or removed.
  Task<> until_changed() { return changed_.next(); }

 private:
  Task<Result<>> reload();
  Task<Result<Secret>> save(Secret secret);
  void keep(const Secret& secret);
  std::string path_of(const Secret& secret) const { return directory_ + "/" + secret.id + ".json"; }

  std::string directory_;
  std::map<std::string, Secret> by_id_;
  std::map<std::pair<std::string, std::string>, std::string> values_;  // by team and reference
  SharedRecords records_{[this] { return reload(); }};
  Event changed_;
};

}  // namespace envd::egress
