// The files that the guest has been told of, and where each was last seen.
//
// An id is derived from the file itself, so the next worker gives the same one, and can search for the file of an id
// that it never gave. A place is only a hint: it is resolved from the folder's root at every use, and must lead to a
// file with the same id.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "bridge/mounts/folder/entry.hpp"

namespace envd::mounts {

using NodeId = std::uint64_t;
inline constexpr NodeId no_node = 0;
inline constexpr NodeId root_node = 1;

struct Place {
  NodeId directory = no_node;
  std::string name;

  auto operator<=>(const Place&) const = default;
};

class Nodes {
 public:
  explicit Nodes(const Entry& root) : root_(root) {}

  static NodeId id_of(const Entry& entry);

  // Both note what the guest is about to be told of a name.
  NodeId record(const Place& place, const Entry& entry);
  void record_absent(const Place& place);
  // Nothing if the guest has not been told.
  std::optional<NodeId> told(const Place& place) const;
  void forget_name(const Place& place);
  void forget_node(NodeId id);
  // Notes a new place for a node, if it is known.
  void move(NodeId id, const Place& place);
  NodeId directory_of(NodeId id) const;

  // At its last place; ESTALE if it is not there.
  Result<Entry> open(NodeId id) const;
  // Anywhere, for one that is unknown or has several names. It may take seconds.
  Result<Entry> search(NodeId id);

  // The content as the guest's own last change left it, which its cache need not drop.
  void note_own_change(NodeId id, const Entry& entry);
  bool is_as_guest_left_it(NodeId id, const Entry& entry) const;

  bool is_full() const;
  void clear();

 private:
  struct Node {
    Place place;
    bool has_other_names = false;
    std::int64_t own_size = -1;
    timespec own_time{};
  };

  void set_name(const Place& place, NodeId id);
  void set_place(NodeId id, const Place& place);
  Result<Entry> open_at(const Place& place, NodeId id) const;
  void record_path(const std::string& path);

  const Entry& root_;
  std::unordered_map<NodeId, Node> nodes_;
  std::map<Place, NodeId> names_;
  std::size_t bytes_ = 0;
};

}  // namespace envd::mounts
