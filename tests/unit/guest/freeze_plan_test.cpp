#include "guest/freeze_plan.hpp"

#include <cstdlib>
#include <filesystem>

#include <catch2/catch.hpp>

#include "guest/files.hpp"

namespace envd::guest {
namespace {

using Paths = std::vector<std::string>;

// Plain directories in the shape of a systemd guest's cgroups.
struct Tree {
  Tree() {
    REQUIRE(::mkdtemp(root.data()));
    for (const char* path : {"user", "user/1", "ptys", "system", "init.scope", "machine.slice", "system.slice",
                             "system.slice/envd.service", "system.slice/envd.service/child", "system.slice/db.service",
                             "system.slice/systemd-journald.service"}) {
      set(path, "0\n");
    }
  }
  ~Tree() { std::filesystem::remove_all(root); }
  void set(std::string_view path, std::string_view state) const {
    REQUIRE(put_file(fmt::format("{}/{}/cgroup.freeze", root, path), state));
  }

  std::string root = std::filesystem::temp_directory_path() / "envd-cgroups-XXXXXX";
};

constexpr std::string_view own = "system.slice/envd.service";

}  // namespace

TEST_CASE("a legacy freeze covers commands and terminals, whichever agent started them") {
  const Tree tree;
  CHECK(plan_freeze(tree.root, own, {}, FreezeMode::legacy, 1).targets == Paths{"ptys", "user"});
  for (const char* path : {"commands", "terminals"}) tree.set(path, "0\n");
  CHECK(plan_freeze(tree.root, own, {}, FreezeMode::legacy, 1).targets ==
        Paths{"terminals", "commands", "ptys", "user"});
}

TEST_CASE("a hierarchy freeze spares the agent and what a resume needs") {
  const Tree tree;
  const FreezePlan plan = plan_freeze(tree.root, own, {}, FreezeMode::hierarchy, 512);
  CHECK(plan.targets ==
        Paths{"ptys", "user", "machine.slice", "system.slice/db.service", "system.slice/envd.service/child"});
  CHECK(plan.visited == 10);
  CHECK(plan.allowlisted == 3);
  CHECK_FALSE(plan.truncated);

  // From the root cgroup too, the journal's slice is not frozen whole.
  CHECK(plan_freeze(tree.root, "", {}, FreezeMode::hierarchy, 512).targets ==
        Paths{"ptys", "user", "machine.slice", "system.slice/db.service", "system.slice/envd.service"});
}

TEST_CASE("what the guest froze is left to it, but a repeat covers what we froze") {
  const Tree tree;
  tree.set("machine.slice", "1\n");
  tree.set("user", "1\n");
  const FreezePlan plan = plan_freeze(tree.root, own, {"user"}, FreezeMode::hierarchy, 512);
  CHECK(plan.already_frozen == 1);
  CHECK(plan.targets == Paths{"ptys", "user", "system.slice/db.service", "system.slice/envd.service/child"});
}

TEST_CASE("a walk that is cut short says so, and has the commands") {
  const FreezePlan plan = plan_freeze(Tree().root, own, {}, FreezeMode::hierarchy, 2);
  CHECK(plan.truncated);
  CHECK(plan.targets == Paths{"ptys", "user"});
}

}  // namespace envd::guest
