#include "process/login_shell.hpp"

#include <algorithm>

namespace envd::process {
namespace {

// Written by envd-template. The script restores PATH from ENVD_PATH.
constexpr const char* path_script = "/etc/profile.d/00-envd.sh";

bool is_login_shell(const Invocation& invocation) {
  if (invocation.program != "/bin/bash" && invocation.program != "/bin/sh") return false;
  const auto options_end = std::ranges::find(invocation.args, "-c");
  return std::find(invocation.args.begin(), options_end, "-l") != options_end;
}

}  // namespace

std::string adapt_login_shell(const Invocation& invocation, Environment& env) {
  if (!is_login_shell(invocation)) return invocation.program;
  if (env.contains("PATH") && ::access(path_script, F_OK) == 0) env["ENVD_PATH"] = env["PATH"];
  for (const char* shell : {invocation.program.c_str(), "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh"}) {
    if (::access(shell, X_OK) == 0) return shell;
  }
  return invocation.program;
}

}  // namespace envd::process
