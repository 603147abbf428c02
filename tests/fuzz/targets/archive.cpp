// tar and tar.gz: unpacking changes nothing outside its directory, and what it made can be packed again.
#include "fs/archive.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <numeric>

#include "fuzz.hpp"
#include "guest/files.hpp"
#include "jail.hpp"

namespace envd::fuzz {
namespace {

class InputInPieces final : public fs::Input {
 public:
  explicit InputInPieces(std::string_view data) : pieces_(data, Arrival::in_pieces) {}
  Result<std::string_view> next() override { return pieces_.next(); }

 private:
  Pieces pieces_;
};

// Repairs the tar headers' checksums, or almost every mutated header would be rejected.
std::string with_checksums(std::string tar) {
  for (std::size_t at = 0; at + 512 <= tar.size(); at += 512) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    const std::string_view header = std::string_view(tar).substr(at, 512);
    const int sum = std::accumulate(header.begin(), header.end(), 0, [](int a, unsigned char b) { return a + b; });
    tar.replace(at + 148, 7, fmt::format("{:06o}{}", sum, '\0'));
  }
  return tar;
}

// Everything in the jail but the inside of /in/a, /in/b and /in/c.
std::string surroundings() {
  std::string text = *read_file("/out/file");
  for (const char* path : {"/", "/in", "/out", "/out/file"}) {
    struct stat status{};
    REQUIRE(::lstat(path, &status) == 0);
    text += fmt::format("\n{} {:o} {} {} {} {}.{}", path, status.st_mode, status.st_uid, status.st_nlink, status.st_ino,
                        status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    if (const auto names = list_names(path)) text += fmt::format(" {} names", names->size());
  }
  return text;
}

std::string totals_of(const Result<fs::ArchiveTotals>& totals) {
  return totals ? fmt::format("{} files, {} bytes", totals->files, totals->bytes) : "refused";
}

void check_packing(const fs::Caller& caller) {
  const Fd tar(::memfd_create("tar", MFD_CLOEXEC));
  const auto packed = fs::pack(caller, "/in/a", tar.get());
  REQUIRE_SAME(packed ? "" : packed.error().message, "");
  ::lseek(tar.get(), 0, SEEK_SET);
  const auto unpacked = fs::unpack(caller, "/in/c", tar.get());
  REQUIRE_SAME(unpacked ? totals_of(unpacked) : unpacked.error().message, totals_of(packed));
}

void check_archive(std::string_view input) {
  const std::string tar = with_checksums(std::string(input));
  const fs::Caller caller{.owner = {::geteuid(), ::getegid()}, .home = "/"};
  const Jail jail;
  REQUIRE(guest::put_file("/out/file", "kept", 0644));
  for (const std::string directory : {"/in/a", "/in/b", "/in/c"}) {
    REQUIRE(make_directories(directory) && ::symlink("/out", (directory + "/link").c_str()) == 0);
  }
  const std::string before = surroundings();

  fs::MemoryInput whole(tar);
  const auto totals = fs::unpack(caller, "/in/a", whole);
  InputInPieces in_pieces(tar);
  REQUIRE_SAME(totals_of(fs::unpack(caller, "/in/b", in_pieces)), totals_of(totals));
  if (totals) REQUIRE(totals->files >= 0 && totals->bytes >= 0);
  if (totals && totals->bytes < 1 << 20) check_packing(caller);
  REQUIRE_SAME(surroundings(), before);
}

const Target archive_target("archive", check_archive);

}  // namespace
}  // namespace envd::fuzz
