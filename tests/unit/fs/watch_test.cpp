#include "fs/watch.hpp"

#include <array>

#include "base/loop.hpp"
#include "fs/scratch.hpp"
#include "fs/upload.hpp"
#include "fs/watched_tree.hpp"

namespace envd::fs {
namespace {

// The loop runs only inside seen(), so all that a script does has happened before the watch looks at any of it.
struct Watching : Scratch {
  std::unique_ptr<Watch> start(std::string path, std::size_t max_events = 1000) const {
    auto started = run_loop(Watch::start(caller, std::move(path), {.recursive = true}, max_events));
    REQUIRE(started);
    return std::move(*started);
  }

  static Names seen(Watch& watch) {
    constexpr std::array verbs{"create", "write", "remove", "rename", "chmod"};
    run_loop(watch.until_current());
    const auto events = watch.take(watch.ready_count());
    if (!events) return {events.error().message};
    Names lines;
    for (const WatchEvent& event : *events) {
      lines.push_back(fmt::format("{} {}", verbs[static_cast<std::size_t>(event.change)], event.name));
    }
    return lines;
  }
};

TEST_CASE_METHOD(Watching, "what was made before its directory could be watched is reported") {
  const auto watch = start(top);
  sh("mkdir -p a/b; echo x > a/b/f");
  CHECK(seen(*watch) == Names{"create a", "create a/b", "create a/b/f", "write a/b/f"});
  sh("rm a/b/f");
  CHECK(seen(*watch) == Names{"remove a/b/f"});
}

TEST_CASE_METHOD(Watching, "a renamed directory is followed, with no event lost or made up") {
  sh("mkdir -p a/b; touch a/b/old");
  const auto watch = start(top);
  sh("mv a c; mkdir c/b/new; mv c d");
  CHECK(seen(*watch) == Names{"rename a", "create c", "create c/b/new", "rename c", "create d"});
  sh("mkdir d/b/new/deep");
  CHECK(seen(*watch) == Names{"create d/b/new/deep"});
}

TEST_CASE_METHOD(Watching, "a directory moved into one too new to be watched is still followed") {
  sh("mkdir a");
  const auto watch = start(top);
  sh("mkdir x; mv a x/a");
  seen(*watch);
  sh("mkdir x/a/f");
  CHECK(seen(*watch) == Names{"create x/a/f"});
}

TEST_CASE_METHOD(Watching, "a directory that leaves the tree is no longer heard") {
  sh("mkdir -p in/a/b");
  const auto watch = start("in");
  sh("mv in/a out; touch out/b/secret");
  CHECK(seen(*watch) == Names{"rename a"});
  sh("rmdir in");
  CHECK(seen(*watch) == Names{"remove ."});
}

TEST_CASE_METHOD(Watching, "watches of one directory are independent") {
  auto first = start(top);
  const auto second = start(top);
  first.reset();
  sh("mkdir a");
  CHECK(seen(*second) == Names{"create a"});
}

TEST_CASE_METHOD(Watching, "an upload is seen under its own name alone") {
  const auto watch = start(top);
  REQUIRE(write_file(caller, "f", "1"));
  CHECK(seen(*watch) == Names{"create f", "chmod f", "write f"});
  REQUIRE(write_file(caller, "f", "2"));
  CHECK(seen(*watch) == Names{"write f"});
}

TEST_CASE_METHOD(Watching, "a full queue gives what it has and then fails for good") {
  const auto watch = start(top, 2);
  sh("mkdir a b c");
  CHECK(seen(*watch) == Names{"create a", "create b"});
  for (int again = 0; again < 2; ++again) CHECK_THAT(seen(*watch).at(0), Catch::Contains("--max-watcher-events"));
}

TEST_CASE("a watched tree never holds a cycle") {
  WatchedTree tree;
  tree.set_top(1);
  REQUIRE((tree.attach(2, 1, "a") && tree.attach(3, 2, "b")));
  CHECK_FALSE(tree.attach(2, 3, "c"));
  CHECK(tree.path_of(3) == "a/b");
  tree.detach(1, "a");
  CHECK_FALSE(tree.path_of(3));
  CHECK(tree.erase_abandoned().empty());
  CHECK(tree.erase_abandoned() == std::vector{2, 3});
}

}  // namespace
}  // namespace envd::fs
