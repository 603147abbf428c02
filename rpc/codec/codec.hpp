// Messages to and from protobuf's JSON mapping and its binary form.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/fields.hpp"
#include "base/result.hpp"

namespace envd {

enum class Codec { json, proto };

// Encoding options. Decoding always accepts every field.
struct Style {
  bool extensions = true;        // see Field::is_extension
  bool int64_as_number = false;  // and not the mapping's decimal string
  bool plain = false;            // for REST: names as described, zeros and empty lists written, int64 unquoted
  bool (*omits)(std::string_view message_name, std::uint32_t number) = nullptr;
};
inline constexpr Style plain_json{.plain = true};

inline constexpr std::size_t default_json_depth = 64;

// These append. Strings that are not UTF-8 get U+FFFD.
void encode_json(MessageRef message, std::string& out, const Style& style = {});
void encode_proto(MessageRef message, std::string& out, const Style& style = {});
void encode(Codec codec, MessageRef message, std::string& out, const Style& style = {});
std::string to_json(MessageRef message, const Style& style = {});

// How to treat null in an array or a map. Protobuf's JSON mapping forbids it, as does decode(); REST bodies may have
// it.
enum class NullElement { skipped, refused };

// These merge into the message, skip unknown fields, and fail with `invalid_argument`. An error never quotes a value.
// JSON names match regardless of case and underscores. Of two members of a oneof, JSON refuses the second and the
// binary form keeps it.
Result<> decode_json(std::string_view text, MessageRef message, std::size_t depth_limit = default_json_depth,
                     NullElement null_element = NullElement::skipped);
Result<> decode_proto(std::string_view bytes, MessageRef message);
Result<> decode(Codec codec, std::string_view input, MessageRef message, std::size_t depth_limit = default_json_depth);

namespace detail {
// How many of the field's values to write: 0 for a default value without explicit presence.
std::size_t values_to_write(const Fields& fields, const Field& field, const Style& style);
// Limits the element count: two bytes of input may decode to a 50-byte element, so a size limit is not enough.
Result<> check_element_count(const Field& field, std::size_t count);
// The value of any integer kind, enums and booleans too.
std::int64_t load_integer(FieldType::Kind kind, const void* value);
void store_integer(FieldType::Kind kind, void* value, std::int64_t number);
}  // namespace detail

}  // namespace envd
