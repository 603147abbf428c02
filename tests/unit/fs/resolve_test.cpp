#include "fs/resolve.hpp"

#include <array>
#include <climits>
#include <random>

#include "fs/entry.hpp"
#include "fs/path.hpp"
#include "fs/scratch.hpp"

namespace envd::fs {
namespace {

TEST_CASE("a client's path is made absolute") {
  CHECK(*expand_path("", "/home/u") == "/home/u");
  CHECK(*expand_path("", "/home/u", "/work") == "/work");
  CHECK(*expand_path("", "/home/u", "~/w") == "/home/u/w");
  CHECK(*expand_path("~", "/home/u", "/work") == "/home/u");
  CHECK(*expand_path("a/./b/../c/", "/home/u", "/work") == "/home/u/a/c");
  CHECK(*expand_path("../../../x", "/home/u") == "/x");
  CHECK(*expand_path("/a//../b/", "/home/u") == "/a//../b/");
  for (const std::string& bad : {std::string("~root/x"), std::string("a\0b", 3), std::string(PATH_MAX, 'a')}) {
    CHECK(expand_path(bad, "/").error().code == Code::invalid_argument);
  }
}

TEST_CASE("paths as text") {
  CHECK(base_name("/a/b//") == "b");
  CHECK(base_name("//") == "/");
  CHECK(is_within("/a/b", "/a"));
  CHECK(is_within("/a", "/"));
  CHECK_FALSE(is_within("/ab", "/a"));
}

TEST_CASE("permissions are written as Go writes them") {
  CHECK(permission_text(S_IFREG | 0644) == "-rw-r--r--");
  CHECK(permission_text(S_IFDIR | 01777) == "dtrwxrwxrwx");
  CHECK(permission_text(S_IFCHR | 0666) == "Dcrw-rw-rw-");
  CHECK(permission_text(S_IFREG | 06751) == "ugrwxr-x--x");
}

TEST_CASE_METHOD(Scratch, "the resolver agrees with the kernel on random paths") {
  sh("mkdir -p a/b b; touch f a/f; ln -s a/b l; ln -s .. a/l; ln -s $PWD/b a/b/l; ln -s l b/l; ln -s ../f b/f");
  constexpr std::array parts{"a", "b", "f", "l", "..", ".", "a", "l"};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string path = top;
    for (auto left = random() % 6; left > 0; --left) path += fmt::format("/{}", parts[random() % parts.size()]);
    if (path.ends_with("/.")) continue;  // a last "." is dropped, where the kernel demands a directory
    CAPTURE(path);
    std::array<char, PATH_MAX> real{};
    const bool exists = ::realpath(path.c_str(), real.data());
    const auto place = resolve(caller, path);
    REQUIRE(exists == (place && place->status()));
    if (exists) REQUIRE(place->real_path == real.data());
  }
}

TEST_CASE_METHOD(Scratch, "a loop of links is failed_precondition") {
  sh("ln -s b a; ln -s a b");
  CHECK(resolve(caller, at("a")).error().code == Code::failed_precondition);
  CHECK(resolve(caller, at("a"), {.follow = false}));
}

TEST_CASE_METHOD(Scratch, "roots confine a path wherever its links lead") {
  sh("mkdir -p in/ro/rw inner out/there; ln -s ../out in/escape; ln -s ro in/stay; ln -s in door");
  auto roots = std::make_shared<Roots>();
  for (const char* tree : {"door", "in/ro:ro", "in/ro/rw/:rw"}) REQUIRE(roots->add(at(tree)));
  CHECK_FALSE(roots->add(at("missing")));
  caller.roots = roots;

  const auto allows = [this](const char* path, bool writes) {
    const auto place = resolve(caller, at(path), {.writes = writes, .parents = MissingParents::tolerate});
    if (!place) CHECK(place.error().code == Code::permission_denied);
    return static_cast<bool>(place);
  };
  for (const char* path : {"in", "in/x/y", "door/x", "in/../in/x", "in/stay/rw/x"}) CHECK(allows(path, true));
  for (const char* path : {"in/ro", "in/stay/x"}) CHECK((allows(path, false) && !allows(path, true)));
  for (const char* path : {"", "inner", "in/..", "in/escape", "in/escape/x", "in/new/../../out/x", "absent/x",
                           "out/there/../../in/x", "out/absent/../../in/x"}) {
    CAPTURE(path);
    CHECK_FALSE(allows(path, false));
  }
}

}  // namespace
}  // namespace envd::fs
