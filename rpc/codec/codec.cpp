#include "rpc/codec/codec.hpp"

#include <cstring>

namespace envd {

using Kind = FieldType::Kind;

void encode(Codec codec, MessageRef message, std::string& out, const Style& style) {
  (codec == Codec::json ? encode_json : encode_proto)(message, out, style);
}

std::string to_json(MessageRef message, const Style& style) {
  std::string text;
  encode_json(message, text, style);
  return text;
}

Result<> decode(Codec codec, std::string_view input, MessageRef message, std::size_t depth_limit) {
  return codec == Codec::json ? decode_json(input, message, depth_limit, NullElement::refused)
                              : decode_proto(input, message);
}

std::size_t detail::values_to_write(const Fields& fields, const Field& field, const Style& style) {
  if (field.is_extension() && !style.extensions) return 0;
  if (style.omits && style.omits(fields.message_name(), field.number)) return 0;
  const bool writes_zeros =
      style.plain && field.presence != Field::Presence::sparse && field.presence != Field::Presence::raw;
  if (field.type->shape != FieldType::Shape::single || writes_zeros) return field.count();
  switch (field.type->kind) {
    case Kind::string:
    case Kind::bytes: return !static_cast<std::string*>(field.member)->empty();
    case Kind::map: return !static_cast<StringMap*>(field.member)->empty();
    case Kind::real: return *static_cast<double*>(field.member) != 0;
    case Kind::timestamp:
    case Kind::message: return 1;
    default: return load_integer(field.type->kind, field.member) != 0;
  }
}

Result<> detail::check_element_count(const Field& field, std::size_t count) {
  constexpr std::size_t most = 1 << 20;
  if (count >= most)
    return fail(Code::invalid_argument, "'{}' has more than the limit of {} elements", field.name, most);
  return {};
}

std::int64_t detail::load_integer(Kind kind, const void* value) {
  if (kind == Kind::boolean) return *static_cast<const bool*>(value);
  if (kind == Kind::int64 || kind == Kind::bits64) return *static_cast<const std::int64_t*>(value);
  if (kind == Kind::uint32) return *static_cast<const std::uint32_t*>(value);
  std::int32_t number = 0;
  std::memcpy(&number, value, sizeof number);  // it may be of an enum's type
  return number;
}

void detail::store_integer(Kind kind, void* value, std::int64_t number) {
  if (kind == Kind::boolean) {
    *static_cast<bool*>(value) = number != 0;
  } else if (kind == Kind::int64 || kind == Kind::bits64) {
    *static_cast<std::int64_t*>(value) = number;
  } else {
    const auto low = static_cast<std::uint32_t>(number);
    std::memcpy(value, &low, sizeof low);
  }
}

}  // namespace envd
