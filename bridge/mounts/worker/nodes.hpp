// The FUSE nodes that the guest knows, and the last known location of each.
//
// A node id is derived from the file itself, so a later worker computes the same id, and can search for the file of an
// id that it never issued. A Place is only a hint: it is resolved from the folder's root at every use, and must lead to
// a file with the same id.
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

  // Both record a look-up result that is about to be sent to the guest.
  NodeId record(const Place& place, const Entry& entry);
  void record_absent(const Place& place);
  // The node last reported to the guest for this name, or nullopt if the name was never reported.
  std::optional<NodeId> told(const Place& place) const;
  void forget_name(const Place& place);
  void forget_node(NodeId id);
  // Notes a new place for a node, if it is known.
  void move(NodeId id, const Place& place);
  NodeId directory_of(NodeId id) const;

  // Opens the node at its last known location; ESTALE if it is not there.
  Result<Entry> open(NodeId id) const;
  // Searches the whole folder, for a node that is unknown or has several hard links. It may take seconds.
  Result<Entry> search(NodeId id);

  // Records the size and ctime after the guest's own write, so that its page cache is not invalidated for that write.
  void note_own_change(NodeId id, const Entry& entry);
  bool is_unchanged_since_own_write(NodeId id, const Entry& entry) const;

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
