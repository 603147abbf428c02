#include <algorithm>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "rpc/codec/codec.hpp"

namespace envd {
namespace {

using Kind = FieldType::Kind;

void write_message(JsonWriter& json, MessageRef message, const Style& style);

void write_key(JsonWriter& json, std::string_view name, const Style& style) {
  if (style.plain || name.find('_') == std::string_view::npos) {
    json.key(name);
    return;
  }
  std::string camel;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (name[i] != '_') camel += i > 0 && name[i - 1] == '_' ? to_upper(name[i]) : name[i];
  }
  json.key(camel);
}

void write_enum(JsonWriter& json, const EnumType& type, std::int64_t number) {
  const auto found = std::find_if(type.values.begin(), type.values.end(),
                                  [number](const EnumValue& value) { return value.number == number; });
  if (found == type.values.end()) {
    json.value(number);
  } else {
    json.value(std::string(type.prefix).append(found->name));
  }
}

void write_value(JsonWriter& json, const FieldType& type, void* value, const Style& style) {
  switch (type.kind) {
    case Kind::boolean: json.value(*static_cast<bool*>(value)); break;
    case Kind::real: json.value(*static_cast<double*>(value)); break;
    case Kind::string: json.value(*static_cast<std::string*>(value)); break;
    case Kind::bytes: json.base64(*static_cast<std::string*>(value)); break;
    case Kind::timestamp: json.value(to_rfc3339(*static_cast<Timestamp*>(value))); break;
    case Kind::enumeration: write_enum(json, type.names(), detail::load_integer(type.kind, value)); break;
    case Kind::message: write_message(json, MessageRef(value, type), style); break;
    case Kind::map:
      json.begin_object();
      for (const auto& [key, text] : *static_cast<StringMap*>(value)) json.member(key, text);
      json.end_object();
      break;
    default:
      if (type.kind == Kind::int64 && !style.int64_as_number && !style.plain) {
        json.value(std::to_string(detail::load_integer(type.kind, value)));
      } else {
        json.value(detail::load_integer(type.kind, value));
      }
  }
}

bool shows_empty_list(const Field& field) {
  if (field.type->is_list_set) return field.type->is_list_set(field.member, false);
  return field.presence != Field::Presence::sparse;
}

void write_message(JsonWriter& json, MessageRef message, const Style& style) {
  json.begin_object();
  const Fields fields = message.fields();
  for (const Field& field : fields) {
    const bool repeated = field.type->shape == FieldType::Shape::repeated;
    const std::size_t count = detail::values_to_write(fields, field, style);
    if (count == 0 && field.presence == Field::Presence::nullable) json.key(field.name).raw("null");
    if (count == 0 && !(repeated && style.plain && shows_empty_list(field))) continue;
    write_key(json, field.name, style);
    if (field.presence == Field::Presence::raw) {
      json.raw(*static_cast<std::string*>(field.member));
      continue;
    }
    if (repeated) json.begin_array();
    for (std::size_t i = 0; i < count; ++i) write_value(json, *field.type, field.at(i), style);
    if (repeated) json.end_array();
  }
  json.end_object();
}

}  // namespace

void encode_json(MessageRef message, std::string& out, const Style& style) {
  JsonWriter json(out);
  write_message(json, message, style);
}

}  // namespace envd
