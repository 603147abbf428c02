#include "agent/process/seccomp_files.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cstring>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::agent {
namespace {

using Profile = process::SeccompProfile;

// Conditions on a rule use Go's names, and the lists of architectures use libseccomp's.
#ifdef __aarch64__
constexpr std::string_view own_go_architecture = "arm64";
constexpr std::string_view own_architecture = "SCMP_ARCH_AARCH64";
#else
constexpr std::string_view own_go_architecture = "amd64";
constexpr std::string_view own_architecture = "SCMP_ARCH_X86_64";
#endif

using KernelVersion = std::pair<unsigned, unsigned>;

std::optional<KernelVersion> parse_kernel_version(std::string_view text) {
  const auto major = parse_integer<unsigned>(cut(text, '.').first);
  const auto minor = parse_integer<unsigned>(cut(text, '.').second);
  if (!major || !minor) return std::nullopt;
  return KernelVersion{*major, *minor};
}

KernelVersion running_kernel() {
  utsname system{};
  ::uname(&system);
  const std::string_view release = system.release;  // such as 6.1.0-18-amd64, or 6.8-rc1
  const std::size_t end = release.find_first_not_of("0123456789", release.find('.') + 1);
  return parse_kernel_version(release.substr(0, end)).value_or(KernelVersion());
}

// Podman gives an errno as a string, which then overrides the number.
Result<Profile::Action> to_action(const std::string& action, const std::string& errno_text, int errno_number) {
  if (errno_text.empty()) return Profile::Action{action, errno_number};
  if (const auto number = parse_integer<int>(errno_text)) return Profile::Action{action, *number};
  const std::string wanted = to_upper(errno_text);
  // strerrorname_np gives one name for each number, so it misses these aliases.
  if (wanted == "ENOTSUP") return Profile::Action{action, ENOTSUP};
  if (wanted == "EWOULDBLOCK") return Profile::Action{action, EWOULDBLOCK};
  if (wanted == "EDEADLOCK") return Profile::Action{action, EDEADLOCK};
  for (int number = 1; number <= EHWPOISON; ++number) {
    const char* name = ::strerrorname_np(number);
    if (name && wanted == name) return Profile::Action{action, number};
  }
  return fail(Code::invalid_argument, "unknown errno '{}'", excerpt(errno_text));
}

struct Argument : Profile::Condition {
  void describe(Fields& f) {
    f.add(1, "index", argument).bits(2, "value", value).bits(3, "valueTwo", value_two).add(4, "op", comparison);
  }
};

// Docker's conditions on a rule.
struct Applicability {
  std::vector<std::string> caps;
  std::vector<std::string> arches;
  std::string min_kernel;
  void describe(Fields& f) { f.add(1, "caps", caps).add(2, "arches", arches).add(3, "minKernel", min_kernel); }

  bool names_this_machine() const { return std::ranges::find(arches, own_go_architecture) != arches.end(); }
  // False if there is no minKernel.
  Result<bool> names_this_kernel() const {
    if (min_kernel.empty()) return false;
    if (const auto least = parse_kernel_version(min_kernel)) return running_kernel() >= *least;
    return fail(Code::invalid_argument, "minKernel '{}' is not a version such as 4.8", excerpt(min_kernel));
  }
};

struct Syscalls {
  std::vector<std::string> names;
  std::string name;  // older files have this in place of `names`
  std::string action;
  std::int32_t errno_ret = EPERM;
  std::string errno_text;
  std::vector<Argument> args;
  Applicability includes;
  Applicability excludes;
  void describe(Fields& f) {
    f.add(1, "names", names).add(2, "name", name).add(3, "action", action).add(4, "errnoRet", errno_ret);
    f.add(5, "errno", errno_text).add(6, "args", args).add(7, "includes", includes).add(8, "excludes", excludes);
  }

  // As for a container with no capabilities: all of `includes` must hold, and none of `excludes`.
  Result<bool> applies() const {
    TRY_LET(kernel_included, includes.names_this_kernel());
    TRY_LET(kernel_excluded, excludes.names_this_kernel());
    if (kernel_excluded || excludes.names_this_machine()) return false;
    return includes.caps.empty() && (includes.arches.empty() || includes.names_this_machine()) &&
           (includes.min_kernel.empty() || kernel_included);
  }
};

struct ArchitectureFamily {
  std::string architecture;
  std::vector<std::string> others;
  void describe(Fields& f) { f.add(1, "architecture", architecture).add(2, "subArchitectures", others); }
};

struct ProfileFile {
  std::string default_action;
  std::int32_t default_errno_ret = EPERM;
  std::string default_errno_text;
  std::vector<std::string> flags;
  std::vector<std::string> architectures;
  std::vector<ArchitectureFamily> arch_map;
  std::vector<Syscalls> syscalls;
  void describe(Fields& f) {
    f.add(1, "defaultAction", default_action).add(2, "defaultErrnoRet", default_errno_ret);
    f.add(3, "defaultErrno", default_errno_text).add(4, "flags", flags).add(5, "architectures", architectures);
    f.add(6, "archMap", arch_map).add(7, "syscalls", syscalls);
  }
};

Result<> add_architectures(const ProfileFile& file, Profile& profile) {
  if (file.architectures.empty() && file.arch_map.empty()) return {};
  std::vector<std::string>& names = profile.architectures.emplace(file.architectures);
  for (const ArchitectureFamily& family : file.arch_map) {
    if (!equals_ignoring_case(family.architecture, own_architecture)) continue;
    for (const std::string& name : family.others) names.push_back(name);
  }
  for (const std::string& name : names) {
    if (to_upper(name).starts_with("SCMP_ARCH_")) continue;
    return fail(Code::invalid_argument, "'{}' is not an architecture such as {}", excerpt(name), own_architecture);
  }
  return {};
}

Result<> add_rule(Syscalls& entry, Profile& profile) {
  if (!entry.name.empty()) entry.names.push_back(entry.name);
  if (entry.names.empty()) return fail(Code::invalid_argument, "an entry of syscalls has no names");
  TRY_LET(applies, entry.applies());
  if (!applies) return {};
  TRY_LET(action, to_action(entry.action, entry.errno_text, entry.errno_ret));
  profile.rules.push_back({std::move(entry.names), std::move(action), {entry.args.begin(), entry.args.end()}});
  return {};
}

// The "seccomp" object of the OCI runtime specification, or a profile of Docker's or Podman's.
Result<process::SeccompProfile> parse_seccomp_profile(std::string_view json) {
  ProfileFile file;
  TRY(decode(Codec::json, json, file));
  if (file.default_action.empty()) return fail(Code::invalid_argument, "defaultAction is missing");
  TRY_LET(otherwise, to_action(file.default_action, file.default_errno_text, file.default_errno_ret));
  Profile profile{.otherwise = std::move(otherwise), .flags = std::move(file.flags)};
  TRY(add_architectures(file, profile));
  for (Syscalls& entry : file.syscalls) TRY(add_rule(entry, profile));
  return profile;
}

Result<> load_one(const std::string& path, const std::string& name, process::SeccompProfiles& profiles) {
  TRY_LET(json, read_file(path));
  TRY_LET(profile, parse_seccomp_profile(json));
  return profiles.add(name, profile);
}

}  // namespace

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
