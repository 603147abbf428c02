// The nodes that the guest's kernel holds, and the name by which it knows each, as the relay has seen them pass.
//
// A new server knows none of this, and the kernel cannot be made to drop a name that is in use. So the server is told
// each such name, and says if the host has changed it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/fields.hpp"

namespace envd::guest {

class CachedNodes {
 public:
  struct State {
    struct Entry {
      std::uint64_t id = 0, lookups = 0, epoch = 0, directory = 0;
      std::string name;
      void describe(Fields& f) {
        f.add(1, "id", id)
            .add(2, "lookups", lookups)
            .add(3, "epoch", epoch)
            .add(4, "directory", directory)
            .bytes(5, "name", name);
      }
    };
    std::uint64_t epoch = 0;
    std::vector<Entry> nodes;
    void describe(Fields& f) { f.add(1, "epoch", epoch).add(2, "nodes", nodes); }
  };
  // In saved_relay.cpp.
  State save() const;
  void adopt(const State& state);

  // For a request that has succeeded. Both are whole frames.
  void note_answer(std::string_view request, std::string_view answer);
  // Gives whether the kernel is done with the node.
  bool forget(std::uint64_t id, std::uint64_t lookups);
  bool has(std::uint64_t id) const { return nodes_.contains(id); }
  std::vector<std::uint64_t> ids() const;

  // The server may no longer know any of them.
  void doubt_all() { ++epoch_; }
  // The mount_confirm requests that the server lacks for this node, innermost first. Each is given once.
  std::vector<std::string> confirm(std::uint64_t id);

 private:
  using Name = std::pair<std::uint64_t, std::string>;  // the directory is 0 for none
  struct Node {
    std::uint64_t lookups = 0;
    std::uint64_t epoch = 0;
    Name name;  // of several, the last that was seen
  };

  void note_entry(std::uint64_t id, const Name& name);
  // Gives the node that had it, or 0.
  std::uint64_t take_name(const Name& name);
  void give_name(std::uint64_t id, const Name& name);

  std::unordered_map<std::uint64_t, Node> nodes_;
  std::map<Name, std::uint64_t> names_;
  std::uint64_t epoch_ = 0;
};

}  // namespace envd::guest
