// Creates files owned by another user, without ever calling chown on a path.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "fs/caller.hpp"

namespace envd::fs {

// Returns false if the filesystem, or this process, cannot change the owner. The descriptor may be O_PATH.
Result<bool> set_owner(int fd, Owner owner, std::string_view path);

// Runs `make`, a system call that creates `name` with the file type `type`. Returns an O_PATH descriptor of it.
Result<Fd> create_as(Owner owner, int parent, const std::string& name, mode_t type, std::string_view path,
                     const std::function<int()>& make);

}  // namespace envd::fs
