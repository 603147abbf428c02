#include "rpc/json_object.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/codec/codec.hpp"
#include "rpc/codec/integer_range.hpp"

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

std::string expectation(const FieldType& type) {
  switch (type.kind) {
    case Kind::boolean: return "true or false";
    case Kind::real: return "a number";
    case Kind::string:
    case Kind::bytes: return "a string";
    case Kind::timestamp: return "an RFC 3339 time";
    case Kind::map: return "an object of strings";
    case Kind::message: return "an object";
    case Kind::enumeration: {
      std::vector<std::string> names;
      for (const EnumValue& value : type.names().values) names.emplace_back(value.name);
      return "one of " + join(names, ", ");
    }
    default: return "a whole number";
  }
}

std::string_view plural_of(Kind kind) {
  if (kind == Kind::string) return "strings";
  return kind == Kind::message ? "objects" : "whole numbers";
}

std::optional<std::int32_t> enum_number(const FieldType& type, const Json& value) {
  if (!value.is_string()) return std::nullopt;
  const std::span<const EnumValue> values = type.names().values;
  const auto known = std::ranges::find(values, value.get_ref<const std::string&>(), &EnumValue::name);
  return known == values.end() ? std::nullopt : std::optional(known->number);
}

bool has_type(const FieldType& type, const Json& value) {
  switch (type.kind) {
    case Kind::boolean: return value.is_boolean();
    case Kind::real: return value.is_number();
    case Kind::string:
    case Kind::bytes: return value.is_string();
    case Kind::timestamp: return value.is_string() && from_rfc3339(value.get_ref<const std::string&>());
    case Kind::map: return value.is_object() && std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string));
    case Kind::message: return value.is_object();
    case Kind::enumeration: return enum_number(type, value).has_value();
    default: return value.is_number() && value.get<double>() == std::floor(value.get<double>());
  }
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
  if (!root.is_array() || !std::all_of(root.begin(), root.end(), std::mem_fn(&Json::is_object)))
    return fail(Code::invalid_argument, "expected a JSON array of objects");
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
  const auto found = value_->find(name);
  return found == value_->end() || found->is_null() ? nullptr : *document_->taken.insert(&*found).first;
}

JsonObject& JsonObject::reject(std::string_view name, std::string_view problem) {
  if (!document_->mistake) document_->mistake = fail(Code::invalid_argument, "{}{} {}", prefix_, name, problem);
  return *this;
}

// `value` has the field's type.
void JsonObject::read_value(const Field& field, const Json& value, std::string_view name) {
  const FieldType& type = *field.type;
  void* const target = field.place();
  switch (type.kind) {
    case Kind::boolean: value.get_to(*static_cast<bool*>(target)); break;
    case Kind::real: value.get_to(*static_cast<double*>(target)); break;
    case Kind::string:
    case Kind::bytes: value.get_to(*static_cast<std::string*>(target)); break;
    case Kind::timestamp: *static_cast<Timestamp*>(target) = *from_rfc3339(value.get_ref<const std::string&>()); break;
    case Kind::map: value.get_to(*static_cast<StringMap*>(target)); break;
    case Kind::enumeration: detail::store_integer(type.kind, target, *enum_number(type, value)); break;
    case Kind::message:
      document_->opened.insert(&value);
      JsonObject(document_, &value, fmt::format("{}{}.", prefix_, name)).read(MessageRef(target, type));
      break;
    default:
      if (std::abs(value.get<double>()) > largest_whole_number) {
        reject(name, "is too large");
      } else if (!is_in_range(type.kind, value.get<std::int64_t>())) {
        reject(name, "is out of range");
      } else {
        detail::store_integer(type.kind, target, value.get<std::int64_t>());
      }
  }
}

void JsonObject::read_list(const Field& field, const Json& list) {
  const auto is_element = [&](const Json& element) { return has_type(*field.type, element); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_element)) {
    reject(field.name, fmt::format("must be an array of {}", plural_of(field.type->kind)));
    return;
  }
  if (field.type->is_list_set) field.type->is_list_set(field.member, true);
  for (std::size_t i = 0; i < list.size(); ++i) read_value(field, list[i], fmt::format("{}[{}]", field.name, i));
}

void JsonObject::reject_unknown(const Fields& fields) {
  for (auto member = value_->begin(); member != value_->end(); ++member) {
    if (std::ranges::count(fields, member.key(), &Field::name) > 0) continue;
    if (fields.allows_empty_unknowns() && is_unset(*member)) continue;
    std::vector<std::string> known;
    for (const Field& field : fields) known.emplace_back(field.name);
    reject(excerpt(member.key()), "is an unknown field; there are " + join(known, ", "));
    return;
  }
}

JsonObject& JsonObject::read_fields(const Fields& fields) {
  for (const Field& field : fields) {
    const Json* value = take(field.name);
    if (!value) {
      if (field.presence == Field::Presence::required) reject(field.name, "is required");
    } else if (field.presence == Field::Presence::raw) {
      *static_cast<std::string*>(field.member) = value->dump();
    } else if (field.type->shape == FieldType::Shape::repeated) {
      read_list(field, *value);
    } else if (has_type(*field.type, *value)) {
      read_value(field, *value, field.name);
    } else {
      reject(field.name, "must be " + expectation(*field.type));
    }
  }
  if (fields.is_closed()) reject_unknown(fields);
  fields.validate(*this);
  return *this;
}

JsonObject& JsonObject::read(MessageRef message) { return read_fields(message.fields()); }

JsonObject JsonObject::object(std::string_view name) {
  static const Json nothing = Json::object();
  const Json* value = take(name);
  if (value && !value->is_object()) reject(name, "must be an object");
  if (!value || !value->is_object()) value = &nothing;
  document_->opened.insert(value);
  return {document_, value, fmt::format("{}{}.", prefix_, name)};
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

}  // namespace envd
