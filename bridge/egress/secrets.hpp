// Values that rules put into requests. They never leave the host, except to the servers that those rules name.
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
  std::string random;  // if its placeholder is randomized; it then does not resolve by name
  std::int64_t version = 1;
  StringMap metadata;
  Timestamp created_at;
  Timestamp updated_at;

  // As its state file has it, with the value.
  void describe(Fields& f) {
    f.required("secretID", id).add("teamID", team).required("name", name).required("value", value);
    f.required("random", random).required("currentVersion", version).add("metadata", metadata);
    f.required("createdAt", created_at).required("updatedAt", updated_at);
  }
};

// A change is on disk before it takes effect, and must not be cancelled.
class Secrets {
 public:
  static constexpr std::size_t longest_value = 16 << 10;

  // With no directory, they last as long as the process.
  Task<Result<>> load(Storage storage);
  Task<Result<>> refresh() { return records_.refresh(); }

  const std::map<std::string, Secret>& all() const { return by_id_; }
  Result<Secret> find(std::string_view id_or_name, std::string_view team) const;
  // Null if the team has no secret with this placeholder.
  const std::string* value_of(const std::string& reference, const std::string& team) const;

  // Takes the team, the name, the value and the metadata.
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
