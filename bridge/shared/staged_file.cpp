#include "bridge/shared/staged_file.hpp"

#include <sys/stat.h>

#include "base/secret.hpp"
#include "base/time.hpp"

namespace envd {
namespace {

constexpr std::string_view prefix = "staged.";
constexpr std::int64_t abandoned_after_seconds = 24LL * 3600;

}  // namespace

Result<StagedFile> StagedFile::create(const std::string& directory) {
  std::string path = fmt::format("{}/{}{}", directory, prefix, random_id(20));
  TRY_LET(file, open_at(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600));
  return StagedFile(std::move(path), std::move(file));
}

bool StagedFile::is_staged(std::string_view name) { return name.starts_with(prefix); }

void StagedFile::remove_abandoned(const std::string& directory) {
  const auto names = list_names(directory);
  if (!names) return;
  for (const std::string& name : *names) {
    const std::string path = fmt::format("{}/{}", directory, name);
    struct stat file{};
    if (is_staged(name) && ::stat(path.c_str(), &file) == 0 &&
        Timestamp::now().seconds - file.st_mtim.tv_sec > abandoned_after_seconds)
      ::unlink(path.c_str());
  }
}

// Close before unlinking, or NFS would keep the file under a .nfsXXXX name (silly rename).
void StagedFile::drop_name() {
  file_ = Fd();
  if (!path_.empty()) ::unlink(std::exchange(path_, {}).c_str());
}

}  // namespace envd
