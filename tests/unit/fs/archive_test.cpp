#include "fs/archive.hpp"

#include <sys/mman.h>

#include <random>

#include "fs/scratch.hpp"

namespace envd::fs {
namespace {

struct Archives : Scratch {
  std::string packed(std::string_view path, const PackOptions& options = {}) const {
    const Fd memory(::memfd_create("tar", MFD_CLOEXEC));
    REQUIRE(pack(caller, path, memory.get(), options));
    ::lseek(memory.get(), 0, SEEK_SET);
    return *read_all(memory.get(), 1 << 20);
  }
  Result<ArchiveTotals> unpacked(std::string_view path, std::string_view data,
                                 const UnpackOptions& options = {}) const {
    MemoryInput input(data);
    return unpack(caller, path, input, options);
  }
};

class Trickle final : public Input {
 public:
  explicit Trickle(std::string_view data) : data_(data) {}
  Result<std::string_view> next() override {
    byte_ = data_.substr(0, 1);
    data_.remove_prefix(byte_.size());
    return std::string_view(byte_);
  }

 private:
  std::string_view data_;
  std::string byte_;
};

TEST_CASE_METHOD(Archives, "an archive unpacks when it comes a byte at a time") {
  sh("mkdir -p src/d; printf hello > src/d/雪; ln -s d/雪 src/l");
  const std::string data = packed("src", {.gzip = GENERATE(false, true)});
  Trickle input(data);
  const auto totals = unpack(caller, "dst", input);
  REQUIRE(totals);
  CHECK((totals->files == 2 && totals->bytes == 5));
  CHECK(content("dst/l") == "hello");
}

TEST_CASE_METHOD(Archives, "an archive cut anywhere before its end marker is refused, and tears no file") {
  sh("mkdir src; head -c 1024 /dev/zero > src/a; printf hello > src/b");
  const bool gzip = GENERATE(false, true);
  const std::string data = packed("src", {.gzip = gzip});
  for (std::size_t size = 0; size < data.size() - (gzip ? 0 : 512); size += gzip ? 1 : 64) {
    CAPTURE(gzip, size);
    const auto outcome = unpacked("dst", data.substr(0, size));
    REQUIRE_FALSE(outcome);
    REQUIRE(outcome.error().code == Code::invalid_argument);
    REQUIRE((content("dst/b") == "(missing)" || content("dst/b") == "hello"));
  }
}

TEST_CASE_METHOD(Archives, "gzip padded with zeros is whole, and gzip with a wrong checksum is not") {
  sh("printf hello > f");
  std::string data = packed("f", {.gzip = true});
  CHECK(unpacked("dst", data + std::string(999, '\0')));
  data[data.size() - 6] ^= 1;
  CHECK_FALSE(unpacked("dst", data));
}

TEST_CASE_METHOD(Archives, "a damaged archive writes nothing outside its target") {
  sh("mkdir -p src/d; touch src/d/雪; ln -s ../.. src/d/l; ln src/d/雪 src/h; truncate -s 1M src/sparse");
  const std::string data = packed("src");
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    std::string damaged = data;
    for (int i = 0; i < 3; ++i) damaged[random() % damaged.size()] = "./\0\n 09="[random() % 8];
    static_cast<void>(unpacked("dst", damaged));
  }
  CHECK(names() == Names{"dst", "src"});
}

TEST_CASE_METHOD(Archives, "exclude takes globs as tar does") {
  sh("mkdir -p src/build src/lib/build src/lib/cache; touch src/a.o src/a.c src/lib/b.o src/lib/cache/x");
  REQUIRE(unpacked("dst", packed("src", {.exclude = {"**/*.o", "./build", "cache/"}})));
  CHECK(names("dst") == Names{"a.c", "lib"});
  CHECK(names("dst/lib") == Names{"build"});
}

TEST_CASE_METHOD(Archives, "one file can be renamed on either side") {
  sh("mkdir two; printf hello > f; touch two/a two/b");
  REQUIRE(unpacked("dst", packed("f", {.file_name = "g"})));
  REQUIRE(unpacked("dst", packed("f"), {.file_name = "h"}));
  CHECK(names("dst") == Names{"g", "h"});
  CHECK_FALSE(unpacked("dst", packed("two"), {.file_name = "h"}));
}

}  // namespace
}  // namespace envd::fs
