#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace envd {

// Appends JSON to a string, with no tree in between. It places the commas; the caller keeps the nesting right.
// Bytes that are not UTF-8 become U+FFFD.
//
//   JsonWriter(out).begin_object().member("pid", 7).key("tags").begin_array().value("a").end_array().end_object();
class JsonWriter {
 public:
  enum class Escape { controls, non_ascii };

  explicit JsonWriter(std::string& out, Escape escape = Escape::controls) : out_(out), escape_(escape) {}

  JsonWriter& begin_object() { return open('{'); }
  JsonWriter& end_object() { return close('}'); }
  JsonWriter& begin_array() { return open('['); }
  JsonWriter& end_array() { return close(']'); }
  JsonWriter& key(std::string_view name);

  JsonWriter& value(std::string_view text);
  JsonWriter& value(std::same_as<bool> auto flag) { return raw(flag ? "true" : "false"); }
  JsonWriter& value(std::same_as<double> auto number) { return real(number); }
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  JsonWriter& value(T number) {
    return integer(static_cast<std::int64_t>(number));
  }
  JsonWriter& base64(std::string_view bytes);
  // A value that is JSON already.
  JsonWriter& raw(std::string_view json);

  template <class T>
  JsonWriter& member(std::string_view name, const T& content) {
    return key(name).value(content);
  }

 private:
  JsonWriter& open(char bracket);
  JsonWriter& close(char bracket);
  JsonWriter& integer(std::int64_t number);
  JsonWriter& real(double number);
  void separate();

  std::string& out_;
  Escape escape_;
  bool needs_comma_ = false;
};

// As a JSON string, with its quotes.
inline std::string json_quote(std::string_view text) {
  std::string quoted;
  JsonWriter(quoted).value(text);
  return quoted;
}

}  // namespace envd
