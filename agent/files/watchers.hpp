#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "fs/saved_watch.hpp"

namespace envd::agent {

class Watcher;
struct Agent;

struct Watchers {
  // Streamed watchers are not here: they are saved with their calls.
  struct State {
    struct Polled {
      std::string id;
      fs::SavedWatch watch;
      void describe(Fields& f) { f.add(1, "id", id).add(2, "watch", watch); }
    };
    int inotify = -1;
    std::vector<Polled> polled;
    void describe(Fields& f) { f.add(1, "inotify", inotify).add(2, "polled", polled); }
  };
  Result<State> save() const;
  Result<> adopt(Agent& agent, const State& state);

  std::size_t count = 0;  // includes streamed watchers
  std::map<std::string, std::shared_ptr<Watcher>> polled;
};

}  // namespace envd::agent
