#include "fs/create.hpp"

#include <sys/fsuid.h>

#include "fs/kernel.hpp"

namespace envd::fs {
namespace {

// Sets the fsuid and fsgid of this thread only, until destroyed.
class ActingAs {
 public:
  explicit ActingAs(Owner owner) : uid_(owner.uid) {
    ::setfsgid(owner.gid);
    ::setfsuid(owner.uid);
  }
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs() {
    ::setfsuid(::geteuid());
    ::setfsgid(::getegid());
  }

  bool took_effect() const { return static_cast<uid_t>(::setfsuid(-1)) == uid_; }

 private:
  uid_t uid_;
};

}  // namespace

// Between creating a name and opening it, a user who can write to the parent could swap in a file of root's, which
// would then be chowned. So where the owner can write, the file is created under the owner's fsuid, and needs no chown.
Result<Fd> create_as(Owner owner, int parent, const std::string& name, mode_t type, std::string_view path,
                     const std::function<int()>& make) {
  bool made_as_owner = false;
  if (owner.uid != ::geteuid()) {
    const ActingAs acting(owner);
    made_as_owner = acting.took_effect() && make() == 0;
  }
  if (!made_as_owner && make() < 0) return path_error(errno, "create", path);
  TRY_LET(made, open_name(parent, name, O_PATH, path));
  TRY_LET(status, status_of(made.get(), path));
  if ((status.st_mode & S_IFMT) != type) return fail(Code::aborted, "'{}' was replaced as it was created", path);
  const bool is_ours = status.st_uid == (made_as_owner ? owner.uid : ::geteuid());
  if (is_ours && (status.st_uid != owner.uid || status.st_gid != owner.gid)) TRY(set_owner(made.get(), owner, path));
  return std::move(made);
}

Result<bool> set_owner(int fd, Owner owner, std::string_view path) {
  if (::fchownat(fd, "", owner.uid, owner.gid, AT_EMPTY_PATH) == 0) return true;
  if (errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS || errno == EINVAL) return false;
  return path_error(errno, "set the owner of", path);
}

}  // namespace envd::fs
