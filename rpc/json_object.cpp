#include "rpc/json_object.hpp"

#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/codec/codec.hpp"

namespace envd {

using Json = nlohmann::json;
using Kind = FieldType::Kind;

struct JsonObject::Document {
  Json root;
  std::optional<Error> mistake;
  std::set<const Json*> taken;
  std::set<const Json*> opened;
};

namespace {

constexpr int deepest = 32;
// Doubles hold every whole number up to here.
constexpr double largest_whole_number = 9e15;

Result<Json> parse_bounded(std::string_view text) {
  const auto refuse_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > deepest) throw std::length_error("depth");
    return true;
  };
  try {
    return Json::parse(text, refuse_depth);
  } catch (const Json::parse_error& error) {
    return fail(Code::invalid_argument, "invalid JSON at byte {}", error.byte);
  } catch (const Json::out_of_range&) {
    return fail(Code::invalid_argument, "invalid JSON: a number is too large");
  } catch (const std::length_error&) {
    return fail(Code::invalid_argument, "JSON nested deeper than {}", deepest);
  }
}

bool holds_only_strings(const Json& container) {
  return std::all_of(container.begin(), container.end(), [](const Json& member) { return member.is_string(); });
}

bool is_unset(const Json& value) {
  if (value.is_string()) return value.get_ref<const std::string&>().empty();
  if (value.is_object()) return std::all_of(value.begin(), value.end(), is_unset);
  return value.empty();
}

}  // namespace

JsonObject::JsonObject(std::shared_ptr<Document> document, const Json* value, std::string prefix)
    : document_(std::move(document)), value_(value), prefix_(std::move(prefix)) {}

Result<JsonObject> JsonObject::parse(std::string_view text) {
  TRY_LET(root, parse_bounded(trim(strip_bom(text)).empty() ? "{}" : text));
  if (!root.is_object()) return fail(Code::invalid_argument, "expected a JSON object");
  auto document = std::make_shared<Document>();
  document->root = std::move(root);
  return JsonObject(document, &document->root, "");
}

Result<std::vector<JsonObject>> JsonObject::parse_array(std::string_view text) {
  TRY_LET(root, parse_bounded(text));
  if (!root.is_array()) return fail(Code::invalid_argument, "expected a JSON array");
  auto document = std::make_shared<Document>();
  document->root = std::move(root);
  std::vector<JsonObject> objects;
  for (const Json& element : document->root) objects.push_back(JsonObject(document, &element, ""));
  return objects;
}

bool JsonObject::has(std::string_view name) const {
  const auto found = value_->find(name);
  return found != value_->end() && !found->is_null();
}

bool JsonObject::has_array(std::string_view name) const { return has(name) && value_->find(name)->is_array(); }

std::string JsonObject::raw(std::string_view name) {
  const Json* value = take(name);
  return value ? value->dump() : "null";
}

const Json* JsonObject::take(std::string_view name) {
  return has(name) ? *document_->taken.insert(&*value_->find(name)).first : nullptr;
}

JsonObject& JsonObject::reject(std::string_view name, std::string_view problem) {
  if (!document_->mistake) document_->mistake = fail(Code::invalid_argument, "{}{} {}", prefix_, name, problem);
  return *this;
}

JsonObject& JsonObject::read(std::string_view name, std::string& target) {
  const Json* value = take(name);
  if (value && !value->is_string()) return reject(name, "must be a string");
  if (value) value->get_to(target);
  return *this;
}

JsonObject& JsonObject::read(std::string_view name, bool& target) {
  const Json* value = take(name);
  if (value && !value->is_boolean()) return reject(name, "must be true or false");
  if (value) value->get_to(target);
  return *this;
}

JsonObject& JsonObject::read(std::string_view name, double& target) {
  const Json* value = take(name);
  if (value && !value->is_number()) return reject(name, "must be a number");
  if (value) value->get_to(target);
  return *this;
}

JsonObject& JsonObject::read(std::string_view name, std::int64_t& target) {
  if (!has(name)) return *this;
  double number = 0;
  read(name, number);
  if (std::abs(number) > largest_whole_number) return reject(name, "is too large");
  if (number != std::floor(number)) return reject(name, "must be a whole number");
  target = static_cast<std::int64_t>(number);
  return *this;
}

JsonObject& JsonObject::read(std::string_view name, Timestamp& target) {
  if (!has(name)) return *this;
  std::string text;
  read(name, text);
  const std::optional<Timestamp> time = from_rfc3339(text);
  if (!time) return reject(name, "must be an RFC 3339 time");
  target = *time;
  return *this;
}

JsonObject& JsonObject::read(std::string_view name, StringMap& target) {
  const Json* value = take(name);
  if (!value) return *this;
  if (!value->is_object() || !holds_only_strings(*value)) return reject(name, "must be an object of strings");
  value->get_to(target);
  return *this;
}

JsonObject& JsonObject::read(std::string_view name, std::vector<std::string>& target) {
  const Json* value = take(name);
  if (!value) return *this;
  if (!value->is_array() || !holds_only_strings(*value)) return reject(name, "must be an array of strings");
  value->get_to(target);
  return *this;
}

JsonObject& JsonObject::read(std::string_view name, std::vector<std::int64_t>& target) {
  const Json* value = take(name);
  if (!value) return *this;
  const auto is_whole = [](const Json& element) {
    if (!element.is_number()) return false;
    const auto number = element.get<double>();
    return std::abs(number) <= largest_whole_number && number == std::floor(number);
  };
  if (!value->is_array() || !std::all_of(value->begin(), value->end(), is_whole)) {
    return reject(name, "must be an array of whole numbers");
  }
  value->get_to(target);
  return *this;
}

void JsonObject::store_number(const Field& field, std::int64_t number) {
  const Kind kind = field.type->kind;
  if (kind != Kind::int64 &&
      !(kind == Kind::uint32 ? std::in_range<std::uint32_t>(number) : std::in_range<std::int32_t>(number)))
    reject(field.name, "is out of range");
  detail::store_integer(kind, field.place(), number);
}

void JsonObject::read_one(const Field& field) {
  switch (field.type->kind) {
    case Kind::boolean: read(field.name, *static_cast<bool*>(field.place())); break;
    case Kind::real: read(field.name, *static_cast<double*>(field.place())); break;
    case Kind::string: read(field.name, *static_cast<std::string*>(field.place())); break;
    case Kind::timestamp: read(field.name, *static_cast<Timestamp*>(field.place())); break;
    case Kind::map: read(field.name, *static_cast<StringMap*>(field.place())); break;
    case Kind::message: object(field.name).read(MessageRef(field.place(), *field.type)); break;
    case Kind::enumeration: {
      std::string name;
      read(field.name, name);
      const std::span<const EnumValue> values = field.type->names().values;
      const auto known = std::ranges::find(values, name, &EnumValue::name);
      if (known != values.end()) {
        store_number(field, known->number);
        break;
      }
      std::vector<std::string> names;
      names.reserve(values.size());
      for (const EnumValue& value : values) names.emplace_back(value.name);
      reject(field.name, "must be one of " + join(names, ", "));
      break;
    }
    default: {
      std::int64_t number = 0;
      read(field.name, number).store_number(field, number);
    }
  }
}

void JsonObject::read_many(const Field& field) {
  if (field.type->kind == Kind::message) {
    for (JsonObject& element : objects(field.name)) element.read(MessageRef(field.place(), *field.type));
  } else if (field.type->kind == Kind::string) {
    read(field.name, *static_cast<std::vector<std::string>*>(field.member));
  } else {
    std::vector<std::int64_t> numbers;
    read(field.name, numbers);
    for (const std::int64_t number : numbers) store_number(field, number);
  }
}

JsonObject& JsonObject::read(MessageRef message) {
  for (const Field& field : message.fields()) {
    if (!has(field.name)) {
      if (field.presence == Field::Presence::required) reject(field.name, "is required");
    } else if (field.presence == Field::Presence::raw) {
      *static_cast<std::string*>(field.member) = raw(field.name);
    } else if (field.type->shape == FieldType::Shape::repeated) {
      read_many(field);
    } else {
      read_one(field);
    }
  }
  return *this;
}

JsonObject JsonObject::object(std::string_view name) {
  static const Json nothing = Json::object();
  const Json* value = take(name);
  if (value && !value->is_object()) reject(name, "must be an object");
  if (!value || !value->is_object()) value = &nothing;
  document_->opened.insert(value);
  return {document_, value, fmt::format("{}{}.", prefix_, name)};
}

std::vector<JsonObject> JsonObject::objects(std::string_view name) {
  std::vector<JsonObject> found;
  const Json* value = take(name);
  if (!value) return found;
  const auto is_object = [](const Json& element) { return element.is_object(); };
  if (!value->is_array() || !std::all_of(value->begin(), value->end(), is_object)) {
    reject(name, "must be an array of objects");
    return found;
  }
  for (const Json& element : *value) {
    found.push_back(JsonObject(document_, &element, fmt::format("{}{}[{}].", prefix_, name, found.size())));
  }
  return found;
}

Result<> JsonObject::status() const {
  if (document_->mistake) return *document_->mistake;
  return {};
}

std::optional<std::string> JsonObject::first_unread() const {
  for (auto field = value_->begin(); field != value_->end(); ++field) {
    std::string name = prefix_ + excerpt(field.key());
    if (document_->opened.contains(&*field)) {
      if (auto inner = JsonObject(document_, &*field, name + ".").first_unread()) return inner;
    } else if (!document_->taken.contains(&*field) && !is_unset(*field)) {
      return name;
    }
  }
  return std::nullopt;
}

std::vector<std::string> JsonObject::keys() const {
  std::vector<std::string> names;
  for (auto field = value_->begin(); field != value_->end(); ++field) names.push_back(field.key());
  return names;
}

std::string JsonObject::canonical_text() const { return value_->dump(); }

std::string to_plain_json(MessageRef message) { return to_json(message, plain_json); }

Result<> from_plain_json(std::string_view text, MessageRef message) {
  TRY_LET(object, JsonObject::parse(text));
  return object.read(message).status();
}

JsonWriter& write_map(JsonWriter& json, std::string_view name, const StringMap& map) {
  json.key(name).begin_object();
  for (const auto& [key, value] : map) json.member(key, value);
  return json.end_object();
}

void write_strings(JsonWriter& json, std::string_view key, const std::vector<std::string>& strings) {
  json.key(key).begin_array();
  for (const std::string& text : strings) json.value(text);
  json.end_array();
}

}  // namespace envd
