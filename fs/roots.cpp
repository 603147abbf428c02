#include "fs/roots.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "fs/path.hpp"

namespace envd::fs {

Result<> Roots::add(std::string_view specification) {
  const bool read_only = specification.ends_with(":ro");
  if (read_only || specification.ends_with(":rw")) specification.remove_suffix(3);
  if (specification.empty()) return fail(Code::invalid_argument, "no directory is named");
  std::array<char, PATH_MAX> real{};
  // The slash makes anything but a directory fail.
  if (!::realpath(fmt::format("{}/", specification).c_str(), real.data())) {
    return os_error(errno, "cannot use '{}'", specification);
  }
  trees_.push_back({real.data(), specification.starts_with('/') ? clean_path(specification) : real.data(), !read_only});
  return {};
}

const Roots::Tree* Roots::innermost(std::string_view path) const {
  const Tree* found = nullptr;
  for (const Tree& tree : trees_) {
    if (is_within(path, tree.path) && (!found || tree.path.size() >= found->path.size())) found = &tree;
  }
  return found;
}

bool Roots::may_read(std::string_view path) const { return !confines() || innermost(path); }

bool Roots::may_write(std::string_view path) const {
  const Tree* tree = innermost(path);
  return tree ? tree->writable : !confines();
}

bool Roots::may_pass(std::string_view path) const {
  const auto is_on_the_way = [path](const Tree& tree) { return is_within(tree.as_given, path); };
  return may_read(path) || holds_a_tree(path) || std::any_of(trees_.begin(), trees_.end(), is_on_the_way);
}

bool Roots::holds_a_tree(std::string_view path) const {
  return std::any_of(trees_.begin(), trees_.end(), [path](const Tree& tree) { return is_within(tree.path, path); });
}

}  // namespace envd::fs
