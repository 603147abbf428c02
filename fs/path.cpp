#include "fs/path.hpp"

#include <climits>

#include "base/text.hpp"

namespace envd::fs {

Result<std::string> expand_path(std::string_view path, std::string_view home, std::string_view workdir) {
  if (path.empty()) path = workdir;
  if (path.find('\0') != std::string_view::npos) return fail(Code::invalid_argument, "a path cannot hold a NUL byte");
  if (path.size() >= PATH_MAX) return fail(Code::invalid_argument, "a path is limited to {} bytes", PATH_MAX - 1);
  if (path.starts_with('/')) return std::string(path);
  if (path == "~" || path.starts_with("~/")) {
    path.remove_prefix(1);
  } else if (path.starts_with('~')) {
    return fail(Code::invalid_argument, "cannot expand '{}': only the caller's own home, '~', is known", path);
  }
  return clean_path(join_path(home, path));
}

std::vector<std::string_view> components(std::string_view path) {
  std::vector<std::string_view> parts = split(path, '/');
  std::erase_if(parts, [](std::string_view part) { return part.empty() || part == "."; });
  return parts;
}

std::string clean_path(std::string_view path) {
  std::string clean;
  for (const std::string_view part : components(path)) {
    if (part != "..") {
      clean.append("/").append(part);
    } else if (!clean.empty()) {
      clean.resize(clean.rfind('/'));
    }
  }
  return clean.empty() ? "/" : clean;
}

std::string join_path(std::string_view directory, std::string_view name) {
  std::string path;
  path.reserve(directory.size() + name.size() + 1);
  path = directory;
  if (!path.empty() && !name.empty() && !path.ends_with('/')) path += '/';
  path += name;
  return path;
}

std::string_view base_name(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path == "/" ? path : path.substr(path.rfind('/') + 1);
}

std::string_view parent_of(std::string_view relative) {
  const std::size_t slash = relative.rfind('/');
  return relative.substr(0, slash == std::string_view::npos ? 0 : slash);
}

bool is_within(std::string_view path, std::string_view tree) {
  return path.starts_with(tree) && (tree == "/" || path.size() == tree.size() || path[tree.size()] == '/');
}

}  // namespace envd::fs
