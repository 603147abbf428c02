// Reads JSON straight into a message, with no tree, so that unknown fields cost no memory.
#define JSON_NO_IO
#include <cmath>
#include <limits>
#include <variant>

#include <nlohmann/json.hpp>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/codec/codec.hpp"
#include "rpc/codec/integer_range.hpp"

namespace envd {
namespace {

using Kind = FieldType::Kind;
using Scalar = std::variant<bool, std::int64_t, std::uint64_t, double, std::string>;  // unsigned only from 2^63

bool same_name(std::string_view a, std::string_view b) {
  while (true) {
    while (a.starts_with('_')) a.remove_prefix(1);
    while (b.starts_with('_')) b.remove_prefix(1);
    if (a.empty() || b.empty()) return a.empty() && b.empty();
    if (to_lower(a[0]) != to_lower(b[0])) return false;
    a.remove_prefix(1);
    b.remove_prefix(1);
  }
}

std::string_view expectation(const Field& field) {
  switch (field.type->kind) {
    case Kind::boolean: return "true or false";
    case Kind::int32:
    case Kind::sint32: return "a 32-bit integer";
    case Kind::uint32: return "an integer from 0 to 4294967295";
    case Kind::int64:
    case Kind::bits64: return "a 64-bit integer";
    case Kind::real: return "a number";
    case Kind::string: return "a string";
    case Kind::bytes: return "a base64 string";
    case Kind::enumeration: return "one of its names, or a number";
    case Kind::timestamp: return "an RFC 3339 time";
    case Kind::map: return "an object of strings";
    case Kind::message: return "an object";
  }
  return {};
}

std::optional<double> as_real(const Scalar& value) {
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return static_cast<double>(*whole);
  if (const auto* large = std::get_if<std::uint64_t>(&value)) return static_cast<double>(*large);
  const auto* text = std::get_if<std::string>(&value);
  if (!text || text->empty() || text->find_first_not_of("0123456789+-.eE") != std::string::npos) return std::nullopt;
  char* end = nullptr;
  const double real = std::strtod(text->c_str(), &end);
  return *end == '\0' ? std::optional(real) : std::nullopt;
}

// 7, "7", 7.0 and 7e0 are all seven.
std::optional<std::int64_t> as_integer(const Scalar& value) {
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return *whole;
  if (const auto* text = std::get_if<std::string>(&value)) {
    if (const auto whole = parse_integer<std::int64_t>(*text)) return whole;
  }
  const auto real = as_real(value);
  if (!real || std::trunc(*real) != *real || std::abs(*real) >= 0x1p63) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

// An unknown enum name, as from a newer client, leaves the field unset. In an extension field it is an error: there
// "unset" selects a default, and a misspelling must not do that.
bool store_enum_name(const Field& field, std::string_view name) {
  const EnumType type = field.type->names();
  if (equals_ignoring_case(name.substr(0, type.prefix.size()), type.prefix)) name.remove_prefix(type.prefix.size());
  for (const EnumValue& value : type.values) {
    if (!equals_ignoring_case(value.name, name)) continue;
    detail::store_integer(Kind::enumeration, field.place(), value.number);
    return true;
  }
  return !field.is_extension();
}

template <class T>
bool store(const Field& field, std::optional<T> value) {
  if (value) *static_cast<T*>(field.place()) = std::move(*value);
  return value.has_value();
}

bool store_scalar(const Field& field, Scalar& value) {
  auto* text = std::get_if<std::string>(&value);
  switch (field.type->kind) {
    case Kind::boolean: return std::holds_alternative<bool>(value) && store<bool>(field, std::get<bool>(value));
    case Kind::real: return store(field, as_real(value));
    case Kind::string: return text && store<std::string>(field, std::move(*text));
    case Kind::bytes: return text && store(field, from_base64(*text));
    case Kind::timestamp: return text && store(field, from_rfc3339(*text));
    case Kind::map:
    case Kind::message: return false;
    case Kind::bits64:
      if (const auto* large = std::get_if<std::uint64_t>(&value)) return store<std::uint64_t>(field, *large);
      break;
    default: break;
  }
  const auto number = as_integer(value);
  if (!number && text && field.type->kind == Kind::enumeration) return store_enum_name(field, *text);
  if (!number || !is_in_range(field.type->kind, *number)) return false;
  detail::store_integer(field.type->kind, field.place(), *number);
  return true;
}

// nlohmann's SAX interface.
class Decoder {
 public:
  Decoder(MessageRef root, std::size_t depth_limit, NullElement null_element)
      : root_(root), depth_limit_(depth_limit), null_element_(null_element) {}

  Result<> outcome;

  // A null leaves a field unset. In an array or a map, `null_element_` decides.
  bool null() {
    if (levels_.empty()) return refuse("the message must be an object");
    return skipping() || levels_.back().message || null_element_ == NullElement::skipped || mismatch();
  }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  bool number_unsigned(std::uint64_t value) {
    return std::in_range<std::int64_t>(value) ? scalar(static_cast<std::int64_t>(value)) : scalar(value);
  }
  bool number_float(double value, const std::string&) { return scalar(value); }
  bool string(std::string& value) { return scalar(std::move(value)); }
  bool binary(nlohmann::json::binary_t&) { return false; }

  bool key(std::string& name) {
    Level& level = levels_.back();
    if (skipped_ > 0) return true;
    if (level.map) {
      level.key = std::move(name);
      return true;
    }
    level.field.reset();
    const Fields fields = level.message->fields();
    for (const Field& field : fields) {
      if (same_name(field.name, name)) level.field = field;
    }
    return level.field || !fields.is_closed() || refuse(fmt::format("there is no field '{}'", excerpt(name)));
  }

  bool start_object(std::size_t) {
    if (levels_.empty()) return enter({.message = root_});
    if (skipping()) return enter_unknown();
    const Field field = *levels_.back().field;
    const bool is_map = field.type->kind == Kind::map;
    if (levels_.back().map || (!is_map && field.type->kind != Kind::message)) return mismatch();
    if (!may_take_value()) return false;
    if (is_map) return enter({.field = field, .map = static_cast<StringMap*>(field.place())});
    return enter({.message = MessageRef(field.place(), *field.type)});
  }

  bool start_array(std::size_t) {
    if (levels_.empty()) return null();
    if (skipping()) return enter_unknown();
    const Level& level = levels_.back();
    if (!level.message || level.field->type->shape != FieldType::Shape::repeated) return mismatch();
    return enter({.field = level.field});
  }

  bool end_object() {
    if (skipped_ > 0) {
      --skipped_;
    } else {
      levels_.pop_back();
    }
    return true;
  }
  bool end_array() { return end_object(); }

  bool parse_error(std::size_t position, const std::string&, const std::exception& exception) {
    // Cut off the part of the library's message that quotes the input, which may be a secret.
    std::string_view reason = exception.what();
    reason = reason.substr(0, reason.find("; last read"));
    const std::size_t dash = reason.find(" - ");
    return refuse(fmt::format("at byte {}: {}", position,
                              dash == std::string_view::npos ? "number out of range" : reason.substr(dash + 3)));
  }

 private:
  // An open message, map or array. `field` is what its next value belongs to.
  struct Level {
    std::optional<MessageRef> message;
    std::optional<Field> field;
    StringMap* map = nullptr;
    std::string key;
  };

  bool skipping() const { return skipped_ > 0 || !levels_.back().field; }

  bool within_depth() {
    return levels_.size() + skipped_ <= depth_limit_ ||
           refuse(fmt::format("nested deeper than the limit of {}", depth_limit_));
  }
  bool enter(Level level) {
    levels_.push_back(std::move(level));
    return within_depth();
  }
  bool enter_unknown() {
    ++skipped_;
    return within_depth();
  }

  bool may_take_value() {
    const Level& level = levels_.back();
    const Field& field = *level.field;
    if (level.message && field.type->shape == FieldType::Shape::repeated) {
      return refuse(fmt::format("'{}' must be an array", field.name));
    }
    if (level.message && field.in_oneof) {
      for (const Field& other : level.message->fields()) {
        if (field.excludes(other) && other.count() > 0) {
          return refuse(fmt::format("only one of '{}' and '{}' may be set", other.name, field.name));
        }
      }
    }
    outcome = detail::check_element_count(field, level.map ? level.map->size() : field.count());
    return static_cast<bool>(outcome);
  }

  bool scalar(Scalar value) {
    if (levels_.empty()) return null();
    if (skipping()) return true;
    if (!may_take_value()) return false;
    Level& level = levels_.back();
    if (!level.map) return store_scalar(*level.field, value) || mismatch();
    auto* text = std::get_if<std::string>(&value);
    if (!text) return mismatch();
    (*level.map)[std::move(level.key)] = std::move(*text);
    return true;
  }

  bool mismatch() {
    const Field& field = *levels_.back().field;
    const bool repeated = field.type->shape == FieldType::Shape::repeated;
    return refuse(fmt::format("{}'{}' must be {}", repeated ? "each of " : "", field.name, expectation(field)));
  }

  bool refuse(std::string_view why) {
    outcome = fail(Code::invalid_argument, "invalid JSON: {}", why);
    return false;
  }

  MessageRef root_;
  std::size_t depth_limit_;
  NullElement null_element_;
  std::vector<Level> levels_;
  std::size_t skipped_ = 0;  // how deep inside an unknown value
};

}  // namespace

Result<> decode_json(std::string_view text, MessageRef message, std::size_t depth_limit, NullElement null_element) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return fail(Code::invalid_argument, "invalid JSON: it is UTF-16, and must be UTF-8");
  }
  Decoder decoder(message, depth_limit, null_element);
  nlohmann::json::sax_parse(text, &decoder);
  return std::move(decoder.outcome);
}

}  // namespace envd
