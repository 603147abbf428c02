// A tool is a row that describes it to the model, and a handler.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/task_group.hpp"
#include "cli/mcp/answer.hpp"
#include "cli/remote.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::cli::mcp {

// A handler is cancelled when the client cancels the request or disconnects.
struct Call {
  template <Message T>
  Result<T> arguments() const {
    struct Arguments : T {
      void describe(Fields& f) { T::describe(f.closed()); }  // reject misspelt arguments
    };
    struct Params {
      Arguments arguments;
      void describe(Fields& f) { f.add(1, "arguments", arguments); }
    };
    struct Request {
      Params params;
      void describe(Fields& f) { f.add(1, "params", params); }
    } decoded;
    TRY(decode_json(request, decoded));
    return static_cast<T&&>(decoded.params.arguments);
  }

  // Makes a path absolute. A relative one starts in the `bash` tool's directory, unlike in the agent's own file calls.
  Task<Result<std::string>> locate(std::string path);
  Task<Result<>> write_file(const std::string& path, std::string_view content);

  Remote& remote;
  // For tasks that must outlive a cancelled handler. The server waits briefly for them before it exits.
  TaskGroup& clean_ups;
  Mutex& changing_files;  // applies concurrent writes and edits in the order they were sent
  std::string request;    // the whole JSON-RPC message
};

struct Parameter {
  std::string_view name;
  std::string_view type;  // JSON Schema's
  std::string_view description;
  bool is_required = false;
};

struct Tool {
  std::string_view name;
  std::string_view description;
  std::span<const Parameter> parameters;
  bool is_read_only = false;
  // An error becomes a tool error, which the model reads.
  Task<Result<Answer>> (*run)(Call&) = nullptr;
};

extern const Tool bash_tool, run_code_tool;                                // in run_tools.cpp
extern const Tool read_tool, write_tool, edit_tool, glob_tool, grep_tool;  // in file_tools.cpp

template <class T>
Result<> require(const std::optional<T>& argument, std::string_view name) {
  return argument ? Result<>() : fail(Code::invalid_argument, "the argument {} is required", name);
}

}  // namespace envd::cli::mcp
