// Plain JSON, for the host's programs: the API, state files and the launcher contract.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "base/fields.hpp"
#include "base/json_writer.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

namespace envd {

// Reads a JSON object into messages (base/fields.hpp). A field that is absent or null leaves its member alone. The
// first error is kept for `status`, so that a run of reads needs one check.
//
//   TRY(body.read(settings).read(limits).status());
class JsonObject {
 public:
  // Blank text is an empty object. Errors never quote the text, which may hold secrets.
  static Result<JsonObject> parse(std::string_view text);
  static Result<std::vector<JsonObject>> parse_array(std::string_view text);

  // Reads the message's fields, and then runs its validators. Names match exactly.
  JsonObject& read(MessageRef message);
  // For a message of one field.
  template <class T>
  JsonObject& read(std::string_view name, T& target) {
    return read_fields(Fields().add(name, target));
  }
  template <class T>
  JsonObject& require(std::string_view name, T& target) {
    return read_fields(Fields().required(name, target));
  }
  // A nested object. Its errors and unread fields count as this object's.
  JsonObject object(std::string_view name);
  // A value of any type, as JSON.
  std::string raw(std::string_view name);

  bool has(std::string_view name) const;
  bool has_array(std::string_view name) const;
  // A field's name as errors give it, such as "network.denyOut".
  std::string path_of(std::string_view name) const { return prefix_ + std::string(name); }
  // Records the error "<name> <problem>".
  JsonObject& reject(std::string_view name, std::string_view problem);
  Result<> status() const;
  // The name of the first field that is set but has not been read. Only null and empty values count as unset: `false`
  // may be a restriction.
  std::optional<std::string> first_unread() const;
  std::vector<std::string> keys() const;
  // With sorted keys and no spaces, so that equal objects give equal text.
  std::string canonical_text() const;

 private:
  struct Document;
  JsonObject(std::shared_ptr<Document> document, const nlohmann::json* value, std::string prefix);
  JsonObject& read_fields(const Fields& fields);
  void read_list(const Field& field, const nlohmann::json& list);
  void read_value(const Field& field, const nlohmann::json& value, std::string_view name);
  void reject_unknown(const Fields& fields);
  const nlohmann::json* take(std::string_view name);

  std::shared_ptr<Document> document_;
  const nlohmann::json* value_;
  std::string prefix_;
};

std::string to_plain_json(MessageRef message);

template <Message T>
std::string to_plain_json(const std::vector<T>& messages) {
  std::string text;
  JsonWriter json(text);
  json.begin_array();
  for (const T& message : messages) json.raw(to_plain_json(message));
  json.end_array();
  return text;
}

// Unlike decode_json, these match names exactly, and enforce `required`.
Result<> from_plain_json(std::string_view text, MessageRef message);

template <Message T>
Result<> from_plain_json(std::string_view text, std::vector<T>& messages) {
  TRY_LET(objects, JsonObject::parse_array(text));
  for (JsonObject& object : objects) TRY(object.read(messages.emplace_back()).status());
  return {};
}

}  // namespace envd
