// The directory that Firecracker works in. Under root that is a chroot made by Firecracker's jailer, with a uid of
// its own. Otherwise it is the sandbox's own directory, and these calls have little to do.
//
// Firecracker refers to every file by a bare name, so a snapshot loads in any sandbox. The guest may have compromised
// Firecracker, so nothing is opened inside a jail: files are hard-linked in, and sockets are hard-linked out before the
// guest first runs.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/result.hpp"

namespace envd::launcher::firecracker {

class Jail {
 public:
  explicit Jail(std::string sandbox) : sandbox_(std::move(sandbox)) {}

  // Gives the command that starts Firecracker there.
  Result<std::vector<std::string>> create(const std::vector<std::string>& arguments) const;
  // Firecracker must have ended.
  Result<> remove() const;

  // The host path of the file that Firecracker calls `name`.
  std::string path(std::string_view name) const;
  Result<> lend_for_reading(const std::string& file, std::string_view name) const;
  Result<> lend_for_writing(const std::string& file, std::string_view name) const;
  // Undoes `lend_for_writing`.
  Result<> take_back(const std::string& file, std::string_view name) const;
  // Hard-links one of Firecracker's sockets into the sandbox's directory, under the same name.
  Result<> expose_socket(std::string_view name) const;

 private:
  bool is_chroot() const;
  Result<uid_t> account() const;

  std::string sandbox_;
};

}  // namespace envd::launcher::firecracker
