// The client's side of /execute.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cli/remote.hpp"

namespace envd::cli {

struct CodeRequest {
  std::string code;
  std::string language;
  std::string context;  // made if there is none; empty for the language's default
  StringMap variables;
};

// A line of the answer.
struct CodeEvent {
  std::string type, text, name, traceback, html, png, jpeg, svg, pdf;
  std::optional<std::int32_t> exit_code;
  void describe(Fields& f) {
    f.add(1, "type", type).add(2, "text", text).add(3, "name", name).add(4, "traceback", traceback);
    f.add(5, "html", html).bytes(6, "png", png).bytes(7, "jpeg", jpeg).add(8, "svg", svg).bytes(9, "pdf", pdf);
    f.add(10, "exit_code", exit_code);
  }
};

// Gives the exit code: the shell's, or 1 after an error in the code. Cancelling it interrupts the code.
using CodeListener = std::function<Result<>(const CodeEvent& event, std::string_view line)>;
Task<Result<int>> run_code(Remote& remote, const CodeRequest& request, const CodeListener& listener);

}  // namespace envd::cli
