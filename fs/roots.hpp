#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/fields.hpp"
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
  // Whether a walk may enter this directory: it is in a tree, or an ancestor of one.
  bool may_pass(std::string_view path) const;
  // Whether `path` is or contains one of the trees, so that removing or renaming it would affect that tree.
  bool holds_a_tree(std::string_view path) const;

  // The object serves as its own saved state in an upgrade.
  void describe(Fields& f) { f.add(1, "trees", trees_); }

 private:
  struct Tree {
    std::string path;
    std::string as_given;
    bool writable = false;
    void describe(Fields& f) { f.bytes(1, "path", path).bytes(2, "as_given", as_given).add(3, "writable", writable); }
  };
  const Tree* innermost(std::string_view path) const;

  std::vector<Tree> trees_;
};

}  // namespace envd::fs
