#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "fs/link_owners.hpp"

namespace envd::fs {

// Visits what is below a directory, depth first and in byte order, by descriptor and through no link. It holds the
// names of the directories that it is in, and nothing else.
//
//   while (walk.next()) if (walk.is_directory()) TRY(walk.enter());
class TreeWalk {
 public:
  // Each level holds a descriptor. No path that the kernel takes whole is deeper.
  static constexpr std::size_t most_levels = 2048;

  // `top` is any descriptor of the directory, and `path` is what to call it.
  static Result<TreeWalk> open(int top, std::string path, LinkOwners link_owners);

  // Moves to the next name; false at the end. With `revisit`, a directory that was entered comes up again, once
  // all that is in it has.
  bool next(bool revisit = false);
  // Makes the contents of the current directory come next.
  Result<> enter();
  // Starts again, once the end has been reached.
  void rewind() { levels_.front().visited = 0; }

  int directory() const { return levels_.back().fd.get(); }
  const std::string& name() const { return name_; }
  const std::string& relative_path() const { return relative_path_; }
  std::string path() const;
  std::size_t depth() const { return levels_.size(); }
  bool is_directory() const { return has_type(S_IFDIR); }
  bool is_regular_file() const { return has_type(S_IFREG); }
  bool is_revisit() const { return is_revisit_; }
  const LinkOwners& link_owners() const { return link_owners_; }

 private:
  struct Level {
    Fd fd;
    std::size_t prefix_size = 0;       // of relative_path_
    std::string records;               // for each entry its d_type, its name and a NUL
    std::vector<std::uint32_t> order;  // where each name starts
    std::size_t visited = 0;
  };

  TreeWalk() = default;
  Result<> push(int parent, const std::string& name);
  void show_current();
  bool has_type(mode_t type) const;

  std::string top_path_;
  LinkOwners link_owners_;
  std::vector<Level> levels_;
  std::string name_;
  std::string relative_path_;
  unsigned char type_ = 0;
  bool is_revisit_ = false;
};

// Whether the error only says that a name was removed, or became something else, since it was listed.
bool has_vanished(const Error& error);

}  // namespace envd::fs
