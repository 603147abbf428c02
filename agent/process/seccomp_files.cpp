#include "agent/process/seccomp_files.hpp"

#include <algorithm>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::agent {
namespace {

#ifdef __aarch64__
constexpr std::string_view own_architecture = "arm64";
#else
constexpr std::string_view own_architecture = "amd64";
#endif

struct Argument {
  std::uint32_t index = 0;
  std::int64_t value = 0;
  std::int64_t value_two = 0;
  std::string op;
  void describe(Fields& f) {
    f.add(1, "index", index).add(2, "value", value).add(3, "valueTwo", value_two).add(4, "op", op);
  }
};

// Docker's conditions on a rule.
struct Applicability {
  std::vector<std::string> caps;
  std::vector<std::string> arches;
  void describe(Fields& f) { f.add(1, "caps", caps).add(2, "arches", arches); }
  bool names_this_machine() const { return std::find(arches.begin(), arches.end(), own_architecture) != arches.end(); }
};

struct Syscalls {
  std::vector<std::string> names;
  std::string name;  // older files give one
  std::string action;
  std::int32_t errno_ret = EPERM;
  std::vector<Argument> args;
  Applicability includes;
  Applicability excludes;
  void describe(Fields& f) {
    f.add(1, "names", names).add(2, "name", name).add(3, "action", action).add(4, "errnoRet", errno_ret);
    f.add(5, "args", args).add(6, "includes", includes).add(7, "excludes", excludes);
  }
  // As for a container with no capabilities.
  bool applies() const {
    return includes.caps.empty() && (includes.arches.empty() || includes.names_this_machine()) &&
           !excludes.names_this_machine();
  }
};

struct ProfileFile {
  std::string default_action;
  std::int32_t default_errno_ret = EPERM;
  std::vector<Syscalls> syscalls;
  void describe(Fields& f) {
    f.add(1, "defaultAction", default_action).add(2, "defaultErrnoRet", default_errno_ret).add(3, "syscalls", syscalls);
  }
};

Result<> load_one(const std::string& path, const std::string& name, process::SeccompProfiles& profiles) {
  TRY_LET(json, read_file(path));
  TRY_LET(profile, parse_seccomp_profile(json));
  return profiles.add(name, profile);
}

}  // namespace

Result<process::SeccompProfile> parse_seccomp_profile(std::string_view json) {
  ProfileFile file;
  TRY(decode_json(json, file));
  if (file.default_action.empty()) return fail(Code::invalid_argument, "defaultAction is missing");
  process::SeccompProfile profile{.otherwise = {file.default_action, file.default_errno_ret}};
  for (Syscalls& entry : file.syscalls) {
    if (!entry.name.empty()) entry.names.push_back(entry.name);
    if (entry.names.empty()) return fail(Code::invalid_argument, "an entry of syscalls has no names");
    if (!entry.applies()) continue;
    process::SeccompProfile::Rule rule{std::move(entry.names), {entry.action, entry.errno_ret}, {}};
    for (const Argument& argument : entry.args) {
      rule.conditions.push_back({argument.index, argument.op, static_cast<std::uint64_t>(argument.value),
                                 static_cast<std::uint64_t>(argument.value_two)});
    }
    profile.rules.push_back(std::move(rule));
  }
  return profile;
}

Result<> load_seccomp_profiles(const std::string& directory, process::SeccompProfiles& profiles) {
  constexpr std::string_view suffix = ".json";
  auto names = list_names(directory);
  if (!names) return names.error().with_context("--seccomp-dir");
  for (const std::string& name : *names) {
    if (name.starts_with('.') || !to_lower(name).ends_with(suffix)) continue;
    const std::string path = fmt::format("{}/{}", directory, name);
    const Result<> loaded = load_one(path, name.substr(0, name.size() - suffix.size()), profiles);
    if (!loaded) return loaded.error().with_context(fmt::format("the seccomp profile '{}'", path));
  }
  return {};
}

}  // namespace envd::agent
