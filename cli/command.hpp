// A client command is one file in commands/ that defines a CommandInfo, and one row in table.cpp.
#pragma once

#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/flags.hpp"
#include "cli/remote.hpp"

namespace envd::cli {

// Exit codes besides 0 and 1.
inline constexpr int exit_usage = 2;
inline constexpr int exit_timed_out = 124;
inline constexpr int exit_own_failure = 125;
constexpr int exit_by_signal(int number) { return 128 + number; }

// What a command works with.
struct Invocation {
  // Prints the error, and what to do next. For a command that goes on afterwards; others just return the error.
  void report(const Error& error) const;
  std::string advice_for(const Error& error) const;

  std::string_view name;
  std::vector<std::string> operands;
  Remote remote;
  // Advice for the next error, replacing the general advice for that kind of error.
  std::string advice;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void add_flags(Flags&) {}
  // Validates flags and operands together, before anything is sent. An error here is a usage error.
  virtual Result<> check(const std::vector<std::string>&) { return {}; }
  // Gives the exit code.
  virtual Task<Result<int>> run(Invocation& invocation) = 0;
};

struct CommandInfo {
  enum class Kind {
    local,   // needs no agent
    client,  // takes the connection flags
    // Like `client`, but exits with the guest command's exit code. Its own failures, usage included, are 125.
    runs_command,
  };
  static constexpr std::size_t any = std::numeric_limits<std::size_t>::max();

  std::string_view name;
  std::string_view operands;  // as in the usage line
  std::size_t least = 0;
  std::size_t most = 0;
  Kind kind = Kind::client;
  Flags::Operands flag_order = Flags::Operands::anywhere;
  std::string_view summary;
  std::string_view details;   // whole lines, or nothing
  std::string_view examples;  // whole lines
  std::unique_ptr<Command> (*make)() = nullptr;
};

template <class T>
std::unique_ptr<Command> make_command() {
  return std::make_unique<T>();
}

// Fails unless all are UTF-8. Messages carry only UTF-8, and a name with a byte replaced would mean another file.
Result<> require_utf8(const std::vector<std::string>& texts);

}  // namespace envd::cli
