#include "launcher/template.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "base/secret.hpp"
#include "launcher/files.hpp"

namespace envd::launcher {
namespace {

Result<Template> parse(std::string_view text, const std::string& directory) {
  Template parsed{.directory = directory};
  TRY(from_plain_json(text, parsed));
  for (const FileKey& key : file_keys) {
    std::string& path = parsed.*key.path;
    if (!path.empty()) path = path_in(directory, path);
  }
  return parsed;
}

std::string to_json(const Template& description) { return to_plain_json(description) + "\n"; }

std::string short_hash(std::string_view text) { return to_hex(sha256(text).substr(0, 16)); }

std::string templates_root() { return setting("ENVD_LAUNCHER_TEMPLATES", "/var/lib/envd/templates"); }

// Sorted, and with the aliases among them.
Result<std::vector<std::string>> template_names(const std::string& root) {
  if (!exists(root)) return std::vector<std::string>();
  TRY_LET(names, list_names(root));
  std::erase_if(names,
                [&](const std::string& name) { return !exists(path_in(path_in(root, name), description_file)); });
  std::ranges::sort(names);
  return names;
}

}  // namespace

// The order of these is part of every build id, and so of the names of stored warm images.
void Template::describe(Fields& f) {
  for (const FileKey& key : file_keys) f.add(key.name, this->*key.path);
  f.add("kernelArgs", kernel_args).add("initArgs", init_args).add("qemuArgs", qemu_args).add("transport", transport);
  f.add("cpuCount", cpu_count).add("memoryMB", memory_mb).add("consoleLog", console_log);
  f.add("defaultUser", default_user).add("defaultWorkdir", default_workdir).add("envVars", env_vars).add("warm", warm);
  f.add("startUser", start_user).add("startWorkdir", start_workdir).add("startCommand", start_command);
  f.add("readyCommand", ready_command).add("readyTimeout", ready_timeout).closed().validated(*this);
}

void Template::validate(JsonObject& source) const {
  if (!uses_vsock() && transport != "tcp") source.reject("transport", "must be vsock or tcp");
  if (ready_timeout < 1 || ready_timeout > 86400) source.reject("readyTimeout", "must be from 1 to 86400 seconds");
  if (kernel.empty()) source.reject("kernel", "is required");
}

Result<Template> Template::find(const Request& request) {
  const std::string& directory = request.template_directory;
  if (!directory.empty()) return load(directory);
  const std::string root = templates_root();
  TRY_LET(names, template_names(root));
  TRY_LET(name, request.checked_template_id(names));
  return load(path_in(root, name));
}

Result<Template> Template::load(const std::string& directory) {
  TRY_LET(loaded, read(directory));
  for (const FileKey& key : file_keys) {
    std::string_view path = loaded.*key.path;
    if (path.empty() || file_size(loaded.*key.path)) continue;
    if (path.starts_with(loaded.directory + "/")) path.remove_prefix(loaded.directory.size() + 1);
    return fail(Code::internal, "{}: the {} {} does not exist", path_in(loaded.directory, description_file), key.name,
                path);
  }
  return std::move(loaded);
}

Result<Template> Template::read(const std::string& directory) {
  TRY_LET(base, absolute(directory));
  const std::string path = path_in(base, description_file);
  TRY_LET(text, read_file(path));
  auto parsed = parse(text, base);
  // A bad template is the operator's mistake, not the caller's, so the code is `internal`.
  if (!parsed) return parsed.error().with_code(Code::internal).with_context(path);
  return parsed;
}

Result<> Template::save(const std::string& into) const {
  return write_file(path_in(into, description_file), to_json(*this));
}

Result<std::string> Template::build_id() const {
  Template identity = *this;
  for (const FileKey& key : file_keys) {
    if ((this->*key.path).empty()) continue;
    TRY_LET(file, fingerprint(this->*key.path));
    identity.*key.path = file;
  }
  return short_hash(to_json(identity));
}

Result<std::string> fingerprint(const std::string& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) < 0) return os_error(errno, "examine '{}'", path);
  return short_hash(fmt::format("{} {} {} {}.{} {}.{}", file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec,
                                file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec));
}

MachineSize Template::size() const { return {cpu_count, memory_mb, file_size(disk).value_or(0) >> 20}; }

Result<ListedTemplates> list_templates() {
  const std::string root = templates_root();
  TRY_LET(names, template_names(root));
  // Directories come first, so that a link is a template of its own only if it leads out of the root.
  std::ranges::sort(names, {}, [&](const std::string& name) {
    return std::pair(follow_link(path_in(root, name)).has_value(), name);
  });

  std::vector<ListedTemplate> listed;
  std::map<std::string, std::size_t> index_by_path;
  for (const std::string& name : names) {
    const auto directory = real_path(path_in(root, name));
    const auto loaded = directory ? Template::load(*directory) : directory.error();
    if (!loaded) {
      warn(loaded.error().message);
    } else if (const auto [entry, is_new] = index_by_path.emplace(*directory, listed.size()); is_new) {
      const auto build_id = loaded->build_id();
      struct stat file{};
      ::stat(path_in(*directory, description_file).c_str(), &file);
      listed.push_back(
          {name, {}, loaded->size(), build_id ? *build_id : "", *directory, Timestamp{file.st_mtim.tv_sec}});
    } else {
      listed[entry->second].aliases.push_back(name);
    }
  }
  return ListedTemplates{listed};
}

}  // namespace envd::launcher
