#include "bridge/mounts/roots.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>

#include "base/blocking.hpp"
#include "base/fd.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "fs/path.hpp"

namespace envd::mounts {
namespace {

constexpr Duration resolve_timeout = 5s;

Result<std::string> real_folder(const std::string& path) {
  std::error_code error;
  std::string real_path = std::filesystem::canonical(path, error);
  if (error) return os_error(error.value(), "'{}'", printable(path));
  TRY(open_at(AT_FDCWD, real_path, O_RDONLY | O_DIRECTORY));
  return real_path;
}

}  // namespace

Result<> Roots::add(std::string_view flag) {
  flag = trim(flag);
  const std::string suffix = to_lower(flag.substr(flag.size() - std::min<std::size_t>(flag.size(), 3)));
  if (suffix == ":ro" || suffix == ":rw") flag.remove_suffix(3);
  TRY_LET(real_path, real_folder(std::string(flag)));
  const bool read_only = suffix == ":ro";
  for (const Root& root : roots_) {
    if (root.real_path != real_path || root.read_only == read_only) continue;
    return fail(Code::invalid_argument, "that folder is given as both read-only and writable");
  }
  std::string given = flag.starts_with('/') ? fs::clean_path(flag) : real_path;
  roots_.push_back({std::move(given), std::move(real_path), read_only});
  return {};
}

Result<> Roots::check_apart_from(const std::string& path, std::string_view what) const {
  if (path.empty()) return {};
  std::error_code error;
  const std::string real_path = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  for (const Root& root : roots_) {
    if (!fs::is_within(real_path, root.real_path) && !fs::is_within(root.real_path, real_path)) continue;
    return fail(Code::invalid_argument, "--mount-root '{}' overlaps {}, which no sandbox may see",
                printable(root.given), what);
  }
  return {};
}

const Roots::Root* Roots::root_of(std::string_view real_path) const {
  const Root* innermost = nullptr;
  for (const Root& root : roots_) {
    if (!fs::is_within(real_path, root.real_path)) continue;
    if (!innermost || root.real_path.size() > innermost->real_path.size()) innermost = &root;
  }
  return innermost;
}

bool Roots::holds_read_only_root(std::string_view real_path) const {
  return std::ranges::any_of(
      roots_, [&](const Root& root) { return root.read_only && fs::is_within(root.real_path, real_path); });
}

Task<Result<Roots::Grant>> Roots::admit(std::string host_path, std::optional<bool> read_only) const {
  if (roots_.empty())
    co_return fail(Code::unimplemented, "this bridge runs without --mount-root, so it mounts no host folder");
  const std::string shown = excerpt(host_path);
  // Outside the roots, a missing path and a present one get the same error.
  const Error outside = fail(Code::invalid_argument, "hostPath '{}' is not a folder under a --mount-root", shown);
  if (!host_path.starts_with('/')) co_return fail(Code::invalid_argument, "hostPath '{}' is not absolute", shown);
  if (host_path.size() >= PATH_MAX || host_path.find('\0') != std::string::npos) co_return outside;
  const std::string cleaned = fs::clean_path(host_path);
  const auto is_above = [&](const Root& root) { return fs::is_within(cleaned, root.given); };
  if (!root_of(cleaned) && std::ranges::none_of(roots_, is_above)) co_return outside;

  auto job = [cleaned] { return real_folder(cleaned); };
  const auto found = co_await within(resolve_timeout, blocking(job, Lane::transfer));
  if (!found) co_return fail(Code::unavailable, "hostPath '{}' does not answer", shown);
  const Root* const root = *found ? root_of(**found) : nullptr;
  if (!root) co_return outside;
  Grant grant{**found, read_only.value_or(root->read_only)};
  if (!grant.read_only && (root->read_only || holds_read_only_root(grant.real_path))) {
    co_return fail(Code::permission_denied, "hostPath '{}' {} a read-only --mount-root; ask for readOnly", shown,
                   root->read_only ? "is under" : "contains");
  }
  co_return std::move(grant);
}

Result<Assignment> Roots::assign(const std::string& real_path, bool read_only) const {
  const Root* const root = root_of(real_path);
  if (!root) return fail(Code::permission_denied, "it is no longer under a --mount-root");
  return Assignment{root->real_path, std::filesystem::path(real_path).lexically_relative(root->real_path),
                    read_only || root->read_only || holds_read_only_root(real_path)};
}

}  // namespace envd::mounts
