#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>

namespace envd::agent {

class Watcher;

struct Watchers {
  std::size_t count = 0;  // streamed ones too
  std::map<std::string, std::shared_ptr<Watcher>> polled;
};

}  // namespace envd::agent
