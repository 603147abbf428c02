// template.json: what a VMM boots, and with how much. docs/launchers.md describes its keys.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launcher/contract.hpp"

namespace envd::launcher {

struct Template {
  // The one that the request's templateID names, with the size that it asks for.
  static Result<Template> find(Request& request);
  // The paths of the result are absolute.
  static Result<Template> load(const std::string& directory);

  Result<> save(const std::string& directory) const;
  // Makes `directory` a template with files of its own, and gives that.
  Result<Template> copy_to(const std::string& directory) const;
  Size size() const;
  bool uses_vsock() const { return transport == "vsock"; }

  std::string kernel;
  std::string initrd;
  std::string disk;
  std::vector<std::string> kernel_args;
  std::vector<std::string> init_args;
  std::vector<std::string> qemu_args;
  std::string transport = "vsock";
  std::int64_t cpu_count = 1;
  std::int64_t memory_mb = 512;
  bool console_log = false;
  std::string default_user = "user";
  std::string default_workdir = "/home/user";
  StringMap env_vars;
};

// The `templates` verb. A template that does not load is left out, and named on stderr.
Result<> list_templates(Request& request, JsonWriter& answer);

}  // namespace envd::launcher
