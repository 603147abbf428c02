#include "launcher/firecracker/jail.hpp"

#include <sys/stat.h>

#include "launcher/contract.hpp"
#include "launcher/files.hpp"
#include "launcher/remove_tree.hpp"

namespace envd::launcher::firecracker {
namespace {

constexpr std::string_view jail_directory = "jail";
constexpr std::string_view root_link = "root";  // to the chroot, whose own path is too long for a socket
// systemd's list of id ranges leaves these unassigned.
constexpr uid_t first_account = 0x70000000;
constexpr uid_t accounts = 0x0ffe0000;

Result<std::string> find(const char* variable, const std::string& fallback) {
  const std::string name = setting(variable, fallback);
  const auto program = find_program(name);
  if (!program) return fail(Code::internal, "{} was not found; name it in {}", name, variable);
  return real_path(*program);
}

Result<> give(const std::string& file, uid_t account, mode_t mode) {
  if (::chown(file.c_str(), account, account) < 0 || ::chmod(file.c_str(), mode) < 0)
    return os_error(errno, "change the owner of '{}'", file);
  return {};
}

}  // namespace

bool Jail::is_chroot() const { return follow_link(path_in(sandbox_, root_link)).has_value(); }

// The uid is derived from the directory's inode number, so that no registry of the ids in use is needed.
Result<uid_t> Jail::account() const {
  struct stat directory{};
  if (::stat(sandbox_.c_str(), &directory) < 0) return os_error(errno, "examine '{}'", sandbox_);
  return first_account + static_cast<uid_t>(directory.st_ino % accounts);
}

Result<std::vector<std::string>> Jail::create(const std::vector<std::string>& arguments) const {
  TRY_LET(firecracker, find("ENVD_LAUNCHER_FIRECRACKER", "firecracker"));
  std::vector<std::string> command = {firecracker};
  if (::geteuid() == 0) {
    // A release has both programs in one directory, with the same suffix.
    std::string beside = firecracker;
    const std::size_t name = beside.rfind("/firecracker");
    TRY_LET(jailer,
            find("ENVD_LAUNCHER_JAILER", name == beside.rfind('/') ? beside.replace(name, 12, "/jailer") : "jailer"));
    TRY_LET(id, account());
    const std::string root = fmt::format("{}/{}/vm/root", jail_directory, base_name(firecracker));
    TRY(make_private_directory(path_in(sandbox_, root)));
    if (::symlink(root.c_str(), path_in(sandbox_, root_link).c_str()) < 0) return os_error(errno, "link the jail");
    command = {jailer,
               "--id",
               "vm",
               "--exec-file",
               firecracker,
               "--uid",
               std::to_string(id),
               "--gid",
               std::to_string(id),
               "--chroot-base-dir",
               path_in(sandbox_, jail_directory),
               "--"};
  }
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

Result<> Jail::remove() const {
  TRY(unlink_file(path_in(sandbox_, root_link)));
  return remove_tree(path_in(sandbox_, jail_directory));
}

std::string Jail::path(std::string_view name) const {
  return path_in(is_chroot() ? path_in(sandbox_, root_link) : sandbox_, name);
}

Result<> Jail::lend_for_reading(const std::string& file, std::string_view name) const {
  if (file == path(name)) return {};
  TRY(unlink_file(path(name)));
  return link_file(file, path(name));
}

Result<> Jail::lend_for_writing(const std::string& file, std::string_view name) const {
  if (is_chroot()) {
    TRY_LET(id, account());
    TRY(give(file, id, 0600));
  }
  return lend_for_reading(file, name);
}

Result<> Jail::take_back(const std::string& file, std::string_view name) const {
  TRY(unlink_file(path(name)));
  return is_chroot() ? give(file, 0, 0444) : Result<>();
}

Result<> Jail::expose_socket(std::string_view name) const {
  return is_chroot() ? link_file(path(name), path_in(sandbox_, name)) : Result<>();
}

}  // namespace envd::launcher::firecracker
