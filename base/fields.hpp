// The one description of a message, from which both codecs work:
//
//   struct Size {
//     std::uint32_t cols = 0, rows = 0;
//     void describe(Fields& f) { f.add(1, "cols", cols).add(2, "rows", rows); }
//   };
//
// A member's type says the rest: std::optional has explicit presence, std::vector repeats, and an enum needs a
// `describe(TheEnum)` beside it. Descriptions are erased to plain tables, so each codec is compiled once and not once
// per message.
//
// JSON-only messages, such as the bridge's API and state files, have no field numbers. A message that calls another's
// `describe` includes that message's fields inline.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/time.hpp"

namespace envd {

using StringMap = std::map<std::string, std::string>;
class Fields;
class JsonObject;

template <class T>
concept Message = requires(T message, Fields& fields) { message.describe(fields); };

struct EnumValue {
  std::int32_t number;
  std::string_view name;  // without the prefix
};

struct EnumType {
  std::string_view prefix;
  std::span<const EnumValue> values;
};

// What a codec needs to know of a member's type.
struct FieldType {
  enum class Kind {
    boolean,
    int32,
    sint32,
    uint32,
    int64,
    bits64,
    real,
    string,
    bytes,
    enumeration,
    timestamp,
    map,
    message
  };
  enum class Shape { single, optional, repeated };

  Kind kind;
  Shape shape;
  std::size_t (*count)(void* member);
  void* (*at)(void* member, std::size_t index);
  // Where to store a decoded value: a new element if the field is repeated.
  void* (*place)(void* member);
  void (*reset)(void* member);                    // optional fields
  void (*describe)(void* value, Fields& fields);  // messages
  EnumType (*names)();                            // enums
  // For an optional list, where JSON tells an empty one from none. With `make`, it is set first.
  bool (*is_list_set)(void* member, bool make);
};

struct Field {
  // Applies to plain JSON only.
  enum class Presence : std::uint8_t { usual, required, sparse, nullable, raw };

  std::uint32_t number;
  bool in_oneof;
  Presence presence;
  std::string_view name;  // as in the .proto file
  void* member;
  const FieldType* type;

  // Whether this is a field that we added to one of E2B's messages.
  bool is_extension() const { return number >= 100; }
  bool excludes(const Field& other) const { return in_oneof && other.in_oneof && number != other.number; }
  std::size_t count() const { return type->count(member); }
  void* at(std::size_t index) const { return type->at(member, index); }
  void* place() const { return type->place(member); }
};

namespace detail {

template <class T>
struct Holder {
  using Value = T;
  static constexpr auto shape = FieldType::Shape::single;
  static std::size_t count(void*) { return 1; }
  static void* at(void* member, std::size_t) { return member; }
  static void* place(void* member) { return member; }
};

template <class T>
struct Holder<std::optional<T>> {
  using Value = T;
  static constexpr auto shape = FieldType::Shape::optional;
  static std::optional<T>& self(void* member) { return *static_cast<std::optional<T>*>(member); }
  static std::size_t count(void* member) { return self(member) ? 1 : 0; }
  static void* at(void* member, std::size_t) { return &*self(member); }
  static void* place(void* member) { return self(member) ? &*self(member) : &self(member).emplace(); }
  static void reset(void* member) { self(member).reset(); }
};

template <class T>
struct Holder<std::vector<T>> {
  using Value = T;
  static constexpr auto shape = FieldType::Shape::repeated;
  static std::vector<T>& self(void* member) { return *static_cast<std::vector<T>*>(member); }
  static std::size_t count(void* member) { return self(member).size(); }
  static void* at(void* member, std::size_t index) { return &self(member)[index]; }
  static void* place(void* member) { return &self(member).emplace_back(); }
};

template <class T>
struct Holder<std::optional<std::vector<T>>> {
  using Value = T;
  using List = std::optional<std::vector<T>>;
  static constexpr auto shape = FieldType::Shape::repeated;
  static List& self(void* member) { return *static_cast<List*>(member); }
  static bool is_set(void* member, bool make) {
    if (make && !self(member)) self(member).emplace();
    return self(member).has_value();
  }
  static std::size_t count(void* member) { return self(member) ? self(member)->size() : 0; }
  static void* at(void* member, std::size_t index) { return &(*self(member))[index]; }
  static void* place(void* member) {
    is_set(member, true);
    return &self(member)->emplace_back();
  }
};

template <class T>
consteval FieldType::Kind kind_of() {
  using enum FieldType::Kind;
  if (std::is_same_v<T, bool>) return boolean;
  if (std::is_same_v<T, std::int32_t>) return int32;
  if (std::is_same_v<T, std::uint32_t>) return uint32;
  if (std::is_same_v<T, std::int64_t> || std::is_same_v<T, Duration> || std::is_same_v<T, TimePoint>) return int64;
  if (std::is_same_v<T, std::uint64_t>) return bits64;
  if (std::is_same_v<T, double>) return real;
  if (std::is_same_v<T, std::string>) return string;
  if (std::is_same_v<T, Timestamp>) return timestamp;
  if (std::is_same_v<T, StringMap>) return map;
  return std::is_enum_v<T> ? enumeration : message;
}

template <class T>
void describe_erased(void* value, Fields& fields) {
  static_cast<T*>(value)->describe(fields);
}

template <class T, FieldType::Kind kind>
inline constexpr FieldType field_type = [] {
  using Value = typename Holder<T>::Value;
  FieldType type{kind, Holder<T>::shape, Holder<T>::count, Holder<T>::at, Holder<T>::place};
  if constexpr (Holder<T>::shape == FieldType::Shape::optional) type.reset = Holder<T>::reset;
  if constexpr (requires { Holder<T>::is_set; }) type.is_list_set = Holder<T>::is_set;
  if constexpr (kind == FieldType::Kind::message) type.describe = describe_erased<Value>;
  if constexpr (kind == FieldType::Kind::enumeration) {
    static_assert(sizeof(Value) == sizeof(std::int32_t));
    type.names = [] { return describe(Value()); };
  }
  return type;
}();

}  // namespace detail

// The fields of one message object, at most 48.
class Fields {
 public:
  template <class T>
  Fields& add(std::uint32_t number, std::string_view name, T& member) {
    return push(number, name, &member, detail::field_type<T, detail::kind_of<typename detail::Holder<T>::Value>()>);
  }
  // These five are for plain JSON. A std::optional with no value is left out, unless it is nullable.
  template <class T>
  Fields& add(std::string_view name, T& member) {
    return add(0, name, member);
  }
  // JsonObject::read rejects an object that lacks this field.
  template <class T>
  Fields& required(std::string_view name, T& member) {
    return add(name, member).mark(Field::Presence::required);
  }
  // Left out while it is zero, false or empty.
  template <class T>
  Fields& sparse(std::string_view name, T& member) {
    return add(name, member).mark(Field::Presence::sparse);
  }
  template <class T>
  Fields& nullable(std::string_view name, std::optional<T>& member) {
    return add(name, member).mark(Field::Presence::nullable);
  }
  // The string is JSON already, or empty to be left out.
  Fields& raw(std::string_view name, std::string& member) { return add(name, member).mark(Field::Presence::raw); }

  // For a string that holds any bytes.
  template <class T>
  Fields& bytes(std::uint32_t number, std::string_view name, T& member) {
    return push(number, name, &member, detail::field_type<T, FieldType::Kind::bytes>);
  }
  // For a std::int32_t that is a sint32.
  template <class T>
  Fields& zigzag(std::uint32_t number, std::string_view name, T& member) {
    return push(number, name, &member, detail::field_type<T, FieldType::Kind::sint32>);
  }
  // For an enum that is encoded by number only, without names.
  template <class T>
    requires(sizeof(T) == sizeof(std::int32_t))
  Fields& number(std::uint32_t number, std::string_view name, T& member) {
    return push(number, name, &member, detail::field_type<std::int32_t, FieldType::Kind::int32>);
  }
  // For 64 bits, which JSON may give as a signed or an unsigned number.
  Fields& bits(std::uint32_t number, std::string_view name, std::uint64_t& member) {
    return push(number, name, &member, detail::field_type<std::uint64_t, FieldType::Kind::bits64>);
  }
  // Makes the fields added so far, each a std::optional, the message's oneof.
  Fields& oneof();
  // Makes JSON with any other field an error.
  Fields& closed() {
    is_closed_ = true;
    return *this;
  }
  // The same, but JsonObject::read lets a field pass that is null or empty, which is how SDKs send an unset option.
  Fields& closed_unless_empty() {
    allows_empty_unknowns_ = true;
    return closed();
  }
  // Has JsonObject::read call `message.validate(source)` once the fields are read. That may reject or normalize them.
  template <class T>
  Fields& validated(T& message) {
    const auto run = [](void* erased, JsonObject& source) { static_cast<T*>(erased)->validate(source); };
    validators_.at(validator_count_++) = {&message, run};
    return *this;
  }
  // Lets a Style tell this message from others.
  Fields& named(std::string_view message_name) {
    message_name_ = message_name;
    return *this;
  }

  std::string_view message_name() const { return message_name_; }
  bool is_closed() const { return is_closed_; }
  bool allows_empty_unknowns() const { return allows_empty_unknowns_; }
  void validate(JsonObject& source) const;
  const Field* begin() const { return fields_.data(); }
  const Field* end() const { return fields_.data() + size_; }

 private:
  struct Validator {
    void* message;
    void (*run)(void* message, JsonObject& source);
  };

  Fields& push(std::uint32_t number, std::string_view name, void* member, const FieldType& type);
  Fields& mark(Field::Presence presence);

  std::array<Field, 48> fields_;
  std::size_t size_ = 0;
  std::array<Validator, 8> validators_;  // one for each message that is included inline
  std::size_t validator_count_ = 0;
  std::string_view message_name_;
  bool is_closed_ = false;
  bool allows_empty_unknowns_ = false;
};

// A borrowed message of any type. Encoding does not change it.
class MessageRef {
 public:
  template <Message T>
  MessageRef(const T& message)  // NOLINT(google-explicit-constructor)
      : object_(const_cast<T*>(&message)), describe_(detail::describe_erased<T>) {}
  MessageRef(void* value, const FieldType& type) : object_(value), describe_(type.describe) {}

  void add_to(Fields& fields) const { describe_(object_, fields); }
  Fields fields() const {
    Fields found;
    add_to(found);
    return found;
  }

 private:
  void* object_;
  void (*describe_)(void*, Fields&);
};

// For an enum whose values are described in order, from 0.
template <class Enum>
  requires requires(Enum value) { describe(value); }
std::string_view name_of(Enum value) {
  return describe(value).values[static_cast<std::size_t>(value)].name;
}

// One JSON object with the fields of two messages.
struct Merged {
  MessageRef first;
  MessageRef second;

  void describe(Fields& f) const {
    first.add_to(f);
    second.add_to(f);
  }
};

struct Empty {
  void describe(Fields&) {}
};

}  // namespace envd
