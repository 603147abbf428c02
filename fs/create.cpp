#include "fs/create.hpp"

#include <sys/fsuid.h>

#include "fs/kernel.hpp"

namespace envd::fs {
namespace {

// Makes this thread, and no other, reach files as the owner.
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

// Between making a name and opening it, whoever can write to the parent can put something of root's there, and be
// given it. So where the owner can write, the thing is made as the owner, and is theirs from the start.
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
