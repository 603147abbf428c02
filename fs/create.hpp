// Creates things that belong to someone else, without ever changing an owner by name.
#pragma once

#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "fs/caller.hpp"

namespace envd::fs {

// Gives false where the filesystem, or this process, cannot do that. The descriptor may be O_PATH.
Result<bool> set_owner(int fd, Owner owner, std::string_view path);

// Gives an O_PATH descriptor of the new directory. Both fail with EEXIST if the name is taken.
Result<Fd> create_directory(int parent, const std::string& name, mode_t mode, Owner owner, std::string_view path);
Result<> create_link(int parent, const std::string& name, const std::string& target, Owner owner,
                     std::string_view path);

}  // namespace envd::fs
