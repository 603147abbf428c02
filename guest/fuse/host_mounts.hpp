// The host's folders that this guest has mounted.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/event.hpp"
#include "guest/fuse/relay.hpp"

namespace envd::guest {

class HostMounts {
 public:
  struct State {
    MountPoint point;
    std::string real_path;
    Relay::State relay;
    void describe(Fields& f) { f.add(1, "point", point).bytes(2, "real_path", real_path).add(3, "relay", relay); }
  };
  // In saved_relay.cpp.
  Result<std::vector<State>> save() const;
  Result<> adopt(const std::vector<State>& all);

  // Mounts what is missing and unmounts what is not listed. Unchanged mounts stay, with their open files.
  Task<Result<>> set(MountSetup setup);
  // Null if there is none.
  std::shared_ptr<Relay> find(std::string_view key) const;

 private:
  struct Mounted {
    MountPoint point;
    std::string real_path;
    std::shared_ptr<Relay> relay;
  };

  std::vector<Mounted> mounted_;
  Mutex changing_;
};

}  // namespace envd::guest
