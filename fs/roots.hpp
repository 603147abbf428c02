#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace envd::fs {

// The trees that file calls are confined to; with none, there is no confinement. Where trees nest, the innermost
// decides. The paths asked about are real ones: absolute, clean and free of links.
class Roots {
 public:
  // Takes "DIR", "DIR:ro" or "DIR:rw". The directory must exist.
  Result<> add(std::string_view specification);

  bool confines() const { return !trees_.empty(); }
  bool may_read(std::string_view path) const;
  bool may_write(std::string_view path) const;
  // Whether a walk may enter this directory: it is in a tree, or on the way to one.
  bool may_pass(std::string_view path) const;
  // Whether to remove or rename `path` would take a tree with it.
  bool holds_a_tree(std::string_view path) const;

 private:
  struct Tree {
    std::string path;
    std::string as_given;
    bool writable;
  };
  const Tree* innermost(std::string_view path) const;

  std::vector<Tree> trees_;
};

}  // namespace envd::fs
