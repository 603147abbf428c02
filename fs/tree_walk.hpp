#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/budget.hpp"
#include "fs/place.hpp"

namespace envd::fs {

// Visits what is below a directory, depth first and in byte order, by descriptor and through no link. It keeps in
// memory only the listings of the directories on the current path.
//
//   while (walk.next()) if (walk.is_directory()) TRY(walk.enter());
class TreeWalk {
 public:
  // Each level holds a descriptor. No path within PATH_MAX is deeper than this.
  static constexpr std::size_t max_levels = 2048;

  // What to do with a directory whose names do not fit the memory budget.
  enum class WhenFull { fail, visit_some };

  // `path` is the name reported for the top directory.
  static Result<TreeWalk> open(Directory top, std::string path, WhenFull when_full = WhenFull::fail);

  // Moves to the next name; false at the end. With `revisit`, an entered directory is visited again after its contents.
  bool next(bool revisit = false);
  // Descends into the current directory.
  Result<> enter();
  // The same, for a caller that has already opened it.
  Result<> enter(Directory current);
  // Starts again, once the end has been reached.
  void rewind() { levels_.front().visited = 0; }

  Place place() const { return levels_.back().directory.at(name_, path()); }
  const std::string& name() const { return name_; }
  const std::string& relative_path() const { return relative_path_; }
  std::string path() const;
  std::size_t depth() const { return levels_.size(); }
  bool is_directory() const { return has_type(S_IFDIR); }
  bool is_regular_file() const { return has_type(S_IFREG); }
  bool is_revisit() const { return is_revisit_; }
  bool has_left_names_out() const { return has_left_names_out_; }

 private:
  struct Level {
    Directory directory;
    std::size_t prefix_size = 0;       // of relative_path_
    std::string records;               // for each entry its d_type, its name and a NUL
    std::vector<std::uint32_t> order;  // where each name starts
    std::size_t visited = 0;
    std::size_t charged_before = 0;
  };

  TreeWalk() = default;
  Result<> read_names(Level& level);
  void show_current();
  bool has_type(mode_t type) const;

  std::string top_path_;
  std::vector<Level> levels_;
  Charge charge_;
  WhenFull when_full_ = WhenFull::fail;
  bool has_left_names_out_ = false;
  std::string name_;
  std::string relative_path_;
  unsigned char type_ = 0;
  bool is_revisit_ = false;
};

// Whether the error only says that a name was removed, or became something else, since it was listed.
bool has_vanished(const Error& error);

}  // namespace envd::fs
