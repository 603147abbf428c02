// The nodes that the guest's kernel has cached, and the name of each, as learnt from the relayed requests.
//
// A new server has none of this state, and the kernel cannot be made to drop a name that is in use. So each such name
// is sent to the server, which reports whether it has changed on the host.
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

  // Marks every node as unconfirmed: the server may no longer know it.
  void mark_all_unconfirmed() { ++epoch_; }
  // The mount_confirm requests for this node and its unconfirmed ancestors, innermost first. Each is returned once.
  std::vector<std::string> confirm(std::uint64_t id);

 private:
  using Name = std::pair<std::uint64_t, std::string>;  // the directory is 0 for none
  struct Node {
    std::uint64_t lookups = 0;
    std::uint64_t epoch = 0;
    Name name;  // the last seen, if it has several
  };

  void note_entry(std::uint64_t id, const Name& name);
  // Removes the name, and returns the node that had it, or 0.
  std::uint64_t take_name(const Name& name);
  void give_name(std::uint64_t id, const Name& name);

  std::unordered_map<std::uint64_t, Node> nodes_;
  std::map<Name, std::uint64_t> names_;
  std::uint64_t epoch_ = 0;
};

}  // namespace envd::guest
