#include "launcher/template.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "launcher/files.hpp"

namespace envd::launcher {
namespace {

void for_each_key(auto& description, auto visit) {
  for (const FileKey& key : file_keys) visit(key.name, description.*key.path);
  visit("kernelArgs", description.kernel_args);
  visit("initArgs", description.init_args);
  visit("qemuArgs", description.qemu_args);
  visit("transport", description.transport);
  visit("cpuCount", description.cpu_count);
  visit("memoryMB", description.memory_mb);
  visit("consoleLog", description.console_log);
  visit("defaultUser", description.default_user);
  visit("defaultWorkdir", description.default_workdir);
  visit("envVars", description.env_vars);
  visit("warm", description.warm);
  visit("startUser", description.start_user);
  visit("startWorkdir", description.start_workdir);
  visit("startCommand", description.start_command);
  visit("readyCommand", description.ready_command);
  visit("readyTimeout", description.ready_timeout);
}

std::string_view type_of(const std::string&) { return "string"; }
std::string_view type_of(std::int64_t) { return "int"; }
std::string_view type_of(bool) { return "bool"; }
std::string_view type_of(const std::vector<std::string>&) { return "list, and hold only strings"; }
std::string_view type_of(const StringMap&) { return "object, and hold only strings"; }

void write_key(JsonWriter& json, std::string_view key, const auto& value) { json.member(key, value); }
void write_key(JsonWriter& json, std::string_view key, const StringMap& map) { write_map(json, key, map); }
void write_key(JsonWriter& json, std::string_view key, const std::vector<std::string>& list) {
  write_strings(json, key, list);
}

Result<Template> parse(std::string_view text, const std::string& directory) {
  TRY_LET(json, JsonObject::parse(text));
  Template parsed{.directory = directory};
  std::vector<std::string> known;
  Result<> types;
  for_each_key(parsed, [&](std::string_view key, auto& value) {
    known.emplace_back(key);
    if (types && !json.read(key, value).status()) {
      types = fail(Code::internal, "{} must be of type {}", key, type_of(value));
    }
  });
  for (const std::string& key : json.keys()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    return fail(Code::internal, "unknown key '{}'; there are {}", printable(key), join(known, ", "));
  }
  TRY(types);
  if (!parsed.uses_vsock() && parsed.transport != "tcp") return fail(Code::internal, "transport must be vsock or tcp");
  if (parsed.ready_timeout < 1 || parsed.ready_timeout > 86400)
    return fail(Code::internal, "readyTimeout must be from 1 to 86400 seconds");
  if (parsed.kernel.empty()) return fail(Code::internal, "it names no kernel");
  for (const FileKey& key : file_keys) {
    std::string& path = parsed.*key.path;
    if (!path.empty()) path = path_in(directory, path);
  }
  return parsed;
}

std::string to_json(const Template& description) {
  std::string text;
  JsonWriter json(text);
  json.begin_object();
  for_each_key(description, [&](std::string_view key, const auto& value) { write_key(json, key, value); });
  json.end_object();
  return text + "\n";
}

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
