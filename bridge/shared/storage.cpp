#include "bridge/shared/storage.hpp"

#include <sys/stat.h>

#include "base/fd.hpp"
#include "base/secret.hpp"

namespace envd {

bool is_older_than(const std::string& path, Duration age) {
  struct stat file{};
  return ::stat(path.c_str(), &file) == 0 &&
         std::chrono::seconds(Timestamp::now().seconds - file.st_mtim.tv_sec) >= age;
}

Result<std::string> read_or_create(const std::string& path, Result<std::string> (*generate)()) {
  Result<std::string> present = read_file(path);
  if (present || present.error().os_error != ENOENT) return present;
  TRY_LET(content, generate());
  const std::string staged = fmt::format("{}.{}", path, random_id(8));
  TRY(replace_file(staged, content, 0600));
  const int error = ::link(staged.c_str(), path.c_str()) < 0 ? errno : 0;
  TRY(remove_file(path.substr(0, path.rfind('/')), staged));
  if (error != 0 && error != EEXIST) return os_error(error, "cannot make '{}'", path);
  return read_file(path);
}

}  // namespace envd
