#include "fs/place.hpp"

#include <sys/inotify.h>

#include "fs/link_owners.hpp"
#include "fs/scratch.hpp"

namespace envd::fs {
namespace {

// A tree owned by this process, reached through a symlink whose owner has only the "other" permissions in it.
struct PastALink : Scratch {
  PastALink() {
    sh("chmod 755 .; mkdir -m 755 open; mkdir -m 700 closed; mkdir -m 1777 sticky; "
       "for d in open closed sticky; do echo old > $d/file; chmod 600 $d/file; ln -s file $d/link; done; "
       "echo old > open/shared; chmod 666 open/shared; echo old > sticky/readable; chmod 644 sticky/readable");
  }

  Directory directory(const char* name) const {
    auto owners = std::make_shared<LinkOwners>();
    owners->add(54321);
    return {std::make_shared<const Fd>(std::move(*open_at(AT_FDCWD, at(name), O_PATH | O_DIRECTORY))), owners};
  }
  Place place(const char* in, const char* name) const { return directory(in).at(name, name); }

  Owner self{::geteuid(), ::getegid()};
  Owner other{54321, 54321};
};

template <class T>
bool is_refused(const Result<T>& outcome) {
  return !outcome && outcome.error().code == Code::permission_denied;
}

TEST_CASE_METHOD(PastALink, "no operation reads what the link's owner could not") {
  CHECK(is_refused(place("closed", "file").status()));
  CHECK(is_refused(place("closed", "link").read_link()));
  CHECK(is_refused(place("closed", ".").enter()));
  CHECK(is_refused(directory("closed").for_each_name([](std::string_view, unsigned char) {}, "")));
  const Fd inotify(::inotify_init1(IN_CLOEXEC));
  CHECK(is_refused(directory("closed").watch(inotify.get(), IN_CREATE, "")));
  CHECK(is_refused(place("open", "file").open(O_RDONLY)));

  CHECK(place("open", "file").status());
  CHECK(place("sticky", "readable").open(O_RDONLY));
}

TEST_CASE_METHOD(PastALink, "no operation changes a name that the link's owner could not") {
  const Place fresh = place("open", "new");
  auto staged = place("sticky", "new").stage(0600, false);
  REQUIRE(staged);
  CHECK(is_refused(fresh.make_file()));
  CHECK(is_refused(fresh.make_directory(0755, self)));
  CHECK(is_refused(fresh.make_link("target", self)));
  CHECK(is_refused(fresh.make_node(S_IFIFO | 0600, self)));
  CHECK(is_refused(fresh.make_hard_link(place("open", "file"), self)));
  CHECK(is_refused(fresh.stage(0600, false)));
  CHECK(is_refused(fresh.put(*staged, false)));
  CHECK(is_refused(place("sticky", "new").make_hard_link(place("open", "file"), other)));
  for (const char* in : {"open", "sticky"}) {
    CHECK(is_refused(place(in, "file").remove()));
    CHECK(is_refused(place(in, "file").put(*staged, true)));
    CHECK(is_refused(place(in, "file").rename_to(place("sticky", "new"))));
  }
  REQUIRE(place("sticky", "new").make_file());
  CHECK(names("open") == Names{"file", "link", "shared"});
}

TEST_CASE_METHOD(PastALink, "no operation changes a file more than the link's owner could") {
  auto staged = place("open", "shared").stage(0600, true);
  REQUIRE(staged);
  CHECK(is_refused(place("open", "file").open(O_WRONLY)));
  CHECK(is_refused(place("open", "file").rewrite(*staged)));
  CHECK(is_refused(place("open", "shared").rewrite(*staged)));  // that would change its mode

  const auto shared = place("open", "shared").open(O_WRONLY);
  REQUIRE(shared);
  for (const Inode& inode : {Inode(*shared), Inode(directory("sticky"))}) {
    CHECK(is_refused(inode.set_mode(0700, "")));
    CHECK(is_refused(inode.set_owner(self, "")));
    CHECK(is_refused(inode.set_modified({1, 0}, "")));
  }
  place("open", "shared").set_modified({1, 0});
  CHECK(shared->status("")->st_mtim.tv_sec > 1);

  ::fchmod(staged->fd(), 0666);
  CHECK(place("open", "shared").rewrite(*staged));
  CHECK(content("open/shared").empty());
}

}  // namespace
}  // namespace envd::fs
