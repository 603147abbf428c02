// One JSON object per line on stderr, from any thread. Logging never waits for a reader: lines queue up to a bound, and
// past it are dropped and counted. Tokens, signatures, environment values, input and file contents must not be logged.
//
//   log::info("listening", {{"address", text}, {"port", 80}});
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string_view>

namespace envd::log {

enum class Level { debug, info, warn, error };

struct Field {
  Field(std::string_view key, std::string_view value) : name(key), text(value) {}
  Field(std::string_view key, std::integral auto value)
      : name(key), number(static_cast<std::int64_t>(value)), is_number(true) {}

  std::string_view name;
  std::string_view text;
  std::int64_t number = 0;
  bool is_number = false;
};
using Fields = std::initializer_list<Field>;

void write(Level level, std::string_view message, Fields fields);
inline void debug(std::string_view message, Fields fields = {}) { write(Level::debug, message, fields); }
inline void info(std::string_view message, Fields fields = {}) { write(Level::info, message, fields); }
inline void warn(std::string_view message, Fields fields = {}) { write(Level::warn, message, fields); }
inline void error(std::string_view message, Fields fields = {}) { write(Level::error, message, fields); }

// The default is info.
void set_level(Level least);
// While held, lines only queue: stderr may be a file on a filesystem that is frozen.
void hold(bool held);
// Also passes each line, without its newline, to `copy`, which runs under the log's lock and must not log or block.
void tee(std::function<void(std::string_view line)> copy);

}  // namespace envd::log
