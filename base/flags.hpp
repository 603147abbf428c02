// Command-line flags, from one table that also gives --help, completions and the environment's spelling.
//
// Long flags take one dash or two, as Go's do, and their value after a space or "=". Short ones combine: -it, -uroot.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "base/time.hpp"

namespace envd {

using Arguments = std::span<const std::string>;

struct FlagSpec {
  std::string_view name;   // "listen", or "user,u" with a short form
  std::string_view value;  // what --help calls the value; empty for a switch
  std::string_view help;   // empty hides the flag
};

class Flags {
 public:
  using Setter = std::function<Result<>(std::string_view)>;
  struct Flag {
    std::string_view name;
    char letter;
    std::string_view value;
    std::string_view help;
    Setter set;
    bool repeats;
    int source = 0;  // which parse call set it, or 0
  };
  enum class Operands { anywhere, end_flags };

  // The targets must outlive the parsing.
  void add(FlagSpec spec, bool& target);
  void add(FlagSpec spec, std::string& target);
  void add(FlagSpec spec, std::vector<std::string>& target);
  void add(FlagSpec spec, std::size_t& target);  // as parse_size
  void add(FlagSpec spec, Duration& target);     // as parse_duration
  void add(FlagSpec spec, Setter set, bool repeats = false);

  // If several of these three parse calls set a flag, the earliest call wins.
  // Returns the operands. With end_flags, everything after the first operand is an operand too.
  Result<std::vector<std::string>> parse(Arguments arguments, Operands operands = Operands::anywhere);
  // --token-file is <prefix>TOKEN_FILE. Commas separate the values of a flag that repeats.
  Result<> parse_environment(std::string_view prefix);
  // Words such as <prefix>token-file=x or <prefix>start-command="a b"; words without the prefix are ignored.
  Result<> parse_kernel_command_line(std::string_view line, std::string_view prefix);

  bool wants_help() const { return wants_help_; }
  // The "Flags:" section of --help.
  std::string help() const;
  const std::vector<Flag>& all() const { return flags_; }

 private:
  Flag* find(std::string_view name);
  Result<> assign(Flag& flag, std::string_view value, std::string_view spelling) const;
  Result<> parse_flag(std::string_view word, Arguments& rest);

  std::vector<Flag> flags_;
  int source_ = 0;
  bool wants_help_ = false;
};

// "4096", "64M", "1.5GiB": units are powers of 1024.
Result<std::size_t> parse_size(std::string_view text);
// "250ms", "30s", "1.5m", "2h"; a bare number is seconds.
Result<Duration> parse_duration(std::string_view text);

}  // namespace envd
