#include "bridge/shared/staged_file.hpp"

#include "base/secret.hpp"
#include "bridge/shared/storage.hpp"

namespace envd {
namespace {

constexpr std::string_view prefix = "staged.";
constexpr Duration abandoned_after = 24h;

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
    if (is_staged(name) && is_older_than(path, abandoned_after)) ::unlink(path.c_str());
  }
}

// Close before unlinking, or NFS would keep the file under a .nfsXXXX name (silly rename).
void StagedFile::drop_name() {
  file_ = Fd();
  if (!path_.empty()) ::unlink(std::exchange(path_, {}).c_str());
}

}  // namespace envd
