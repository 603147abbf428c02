#include "base/task.hpp"

namespace envd {

Task<> both(Task<> a, Task<> b) {
  a.start();
  b.start();
  co_await a;
  co_await b;
}

Task<> forever() { co_await std::suspend_always(); }

}  // namespace envd
