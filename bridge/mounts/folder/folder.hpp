// Every change that a guest or a volume's client can make on the host, and the rules that hold for them all:
//
// - A read-only folder is not changed.
// - Nothing gets a setuid or setgid bit, or an extended attribute of the caller's choosing, and no device is made.
// - On the host, new files belong to this process's user, and no owner changes.
// - Callers see a host folder as the default user's. A volume remembers their owners and modes in an attribute.
// - A volume stays within its quota.
#pragma once

#include <sys/statvfs.h>

#include <array>
#include <optional>
#include <string>

#include "bridge/mounts/folder/quota.hpp"

namespace envd::mounts {

inline constexpr std::uint32_t unset_id = UINT32_MAX;

struct Owner {
  uid_t uid = unset_id;
  gid_t gid = unset_id;
};

// An unset field stays unchanged, or gets its default.
struct Attributes {
  Owner owner;
  std::optional<mode_t> mode;
};

struct NewFile {
  mode_t mode;  // with the type
  Owner owner;
  std::string target;  // of a symbolic link
};

class Folder {
 public:
  // It is a volume if it has a quota.
  Folder(Entry root, bool read_only, std::optional<Quota> quota)
      : root_(std::move(root)), read_only_(read_only), quota_(std::move(quota)) {}

  const Entry& root() const { return root_; }
  bool is_read_only() const { return read_only_; }
  Quota* quota() { return quota_ ? &*quota_ : nullptr; }
  Result<Entry> child(const Entry& directory, const std::string& name) const;
  // The stat result with the owner and mode that guests and API clients see.
  struct stat shown(const Entry& entry) const;
  Attributes remembered(const Entry& entry) const;
  Result<struct statvfs> space();

  Result<Entry> make(const Entry& directory, const std::string& name, const NewFile& file);
  // `make_unnamed` creates a writable O_TMPFILE file, and `publish` gives a file its name.
  Result<Entry> make_unnamed(const Entry& directory);
  Result<> publish(const Entry& file, const Entry& directory, const std::string& name, bool replaces);
  Result<> link(const Entry& file, const Entry& directory, const std::string& name);
  // The flags are unlinkat's and renameat2's.
  Result<> remove(const Entry& directory, const std::string& name, int flags);
  Result<> rename(const Entry& from, const std::string& name, const Entry& to, const std::string& new_name,
                  unsigned flags);

  // Regular files only. `access` is O_RDONLY or O_RDWR.
  Result<Entry> open(const Entry& file, int access) const;
  // With no offset, it appends.
  Result<std::size_t> write(Entry& opened, std::string_view data, std::optional<off_t> offset);
  Result<> resize(Entry& opened, off_t size);
  Result<> allocate(Entry& opened, int mode, off_t offset, off_t length);

  Result<> set_mode(const Entry& entry, mode_t mode);
  Result<> set_owner(const Entry& entry, Owner owner);
  Result<> set_times(const Entry& entry, std::array<timespec, 2> times);

  Owner default_owner{1000, 1000};

 private:
  Result<> check_writable() const;
  Result<> check_change(const std::string& name) const;
  Result<> charge(std::uint64_t bytes, std::uint64_t freed = 0);
  void refund(std::uint64_t bytes);
  Result<> charge_growth(Entry& opened, std::optional<off_t> offset, std::uint64_t length);
  mode_t stored_mode(mode_t mode) const;

  Entry root_;
  bool read_only_;
  std::optional<Quota> quota_;
};

}  // namespace envd::mounts
