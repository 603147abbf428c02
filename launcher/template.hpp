// template.json: what a VMM boots, and with what resources. docs/launchers.md describes its keys.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "launcher/contract.hpp"

namespace envd::launcher {

struct Template {
  // The one that the request's templateDirectory names, or else its templateID.
  static Result<Template> find(const Request& request);
  // The paths of the result are absolute.
  static Result<Template> load(const std::string& directory);
  // The same, but its files need not exist. A running guest of release 1.0.0 may name those of a deleted template.
  static Result<Template> read(const std::string& directory);

  Result<> save(const std::string& into) const;
  // A hash that changes with any key, and with any of the files. Identical templates have the same id.
  Result<std::string> build_id() const;
  MachineSize size() const;
  bool uses_vsock() const { return transport == "vsock"; }
  void describe(Fields& f);
  void validate(JsonObject& source) const;

  std::string directory;  // that it was loaded from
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
  bool warm = false;
  std::string start_user = "root";
  std::string start_workdir;  // if not the default one
  std::string start_command;
  std::string ready_command;
  std::int64_t ready_timeout = 100;  // seconds
};

// The keys that name files. In the launcher's own directories, each file has its key's name.
struct FileKey {
  std::string_view name;
  std::string Template::* path;
};
inline constexpr std::array<FileKey, 3> file_keys = {
    {{"kernel", &Template::kernel}, {"initrd", &Template::initrd}, {"disk", &Template::disk}}};
inline constexpr std::string_view description_file = "template.json";

// Changes whenever the file is written or replaced.
Result<std::string> fingerprint(const std::string& path);

// The `templates` verb. A template that does not load is left out, and named on stderr.
Result<ListedTemplates> list_templates();

}  // namespace envd::launcher
