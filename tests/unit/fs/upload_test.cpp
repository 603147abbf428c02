#include "fs/upload.hpp"

#include "fs/mutate.hpp"
#include "fs/scratch.hpp"

namespace envd::fs {
namespace {

TEST_CASE_METHOD(Scratch, "an upload shows nothing, not even its parents, until it is committed") {
  const UploadOptions options;
  auto upload = Upload::begin(caller, "a/b/c", options);
  REQUIRE(upload->write("new"));
  CHECK(names().empty());
  REQUIRE(upload->commit());
  CHECK(content("a/b/c") == "new");
}

TEST_CASE_METHOD(Scratch, "a dropped upload leaves the old content") {
  sh("printf old > f");
  const UploadOptions options;
  REQUIRE(Upload::begin(caller, "f", options)->write("new"));
  CHECK(content("f") == "old");
  CHECK(names() == Names{"f"});
}

TEST_CASE_METHOD(Scratch, "of two exclusive uploads that overlap, one wins") {
  const UploadOptions options{.exclusive = true};
  auto first = Upload::begin(caller, "f", options);
  auto second = Upload::begin(caller, "f", options);
  REQUIRE((first->write("1") && second->write("2") && second->commit()));
  CHECK(first->commit().error().os_error == EEXIST);
  CHECK(content("f") == "2");
}

TEST_CASE_METHOD(Scratch, "a file with two names is rewritten in place, longer or shorter") {
  sh("printf medium > f; ln f g");
  for (const std::string text : {"a longer content", "s", ""}) {
    REQUIRE(write_file(caller, "f", text));
    CHECK(content("g") == text);
  }
}

TEST_CASE("metadata has bounds") {
  CHECK(validate_metadata({{std::string(246, 'k'), "a value ~"}}));
  CHECK(validate_metadata({{"k", std::string(4086, 'v')}}));
  CHECK_FALSE(validate_metadata({{"k", std::string(4087, 'v')}}));
  CHECK_FALSE(validate_metadata({{std::string(247, 'k'), ""}}));
  CHECK_FALSE(validate_metadata({{"", "v"}}));
  CHECK_FALSE(validate_metadata({{"k", "é"}}));
}

TEST_CASE_METHOD(Scratch, "remove takes a tree and leaves what its links point at") {
  sh("mkdir -p keep t/a/b t/c; touch keep/f t/a/b/f t/z; ln -s ../../keep t/a/l");
  REQUIRE(remove(caller, "t"));
  CHECK(names() == Names{"keep"});
  CHECK(names("keep") == Names{"f"});
}

}  // namespace
}  // namespace envd::fs
