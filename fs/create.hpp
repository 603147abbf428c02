// Creates things that belong to someone else, without ever changing an owner by name.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "fs/caller.hpp"

namespace envd::fs {

// Gives false where the filesystem, or this process, cannot do that. The descriptor may be O_PATH.
Result<bool> set_owner(int fd, Owner owner, std::string_view path);

// Has `make`, a system call, create that name with that type of file. Gives an O_PATH descriptor of it.
Result<Fd> create_as(Owner owner, int parent, const std::string& name, mode_t type, std::string_view path,
                     const std::function<int()>& make);

}  // namespace envd::fs
