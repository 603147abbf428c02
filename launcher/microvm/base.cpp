#include "launcher/microvm/base.hpp"

#include <sys/file.h>
#include <sys/stat.h>

#include "launcher/files.hpp"
#include "launcher/microvm/image.hpp"
#include "launcher/remove_tree.hpp"
#include "launcher/state.hpp"

namespace envd::launcher {
namespace {

constexpr std::string_view source_link = "source";  // to the template; made last, so it also means "complete"

Result<Fd> lock_for_change(const std::string& directory) {
  TRY_LET(lock, open_at(AT_FDCWD, path_in(directory, "lock"), O_RDONLY | O_CREAT, 0600));
  if (::flock(lock.get(), LOCK_EX) < 0) return os_error(errno, "lock '{}'", directory);
  return std::move(lock);
}

Result<Fd> hold(const std::string& directory) {
  while (true) {
    TRY(make_private_directory(directory));
    auto held = lock_directory(directory, LOCK_SH);
    if (held || held.error().code != Code::not_found) return held;  // A sweep may remove it while it is empty.
  }
}

Result<> import_file(const std::string& source, const std::string& target) {
  TRY_LET(files, state_directory("files"));
  TRY(make_private_directory(files));
  TRY_LET(before, fingerprint(source));
  const std::string known = path_in(files, before);
  if (link_file(known, target)) return {};

  TRY(copy_file(source, target));
  TRY_LET(after, fingerprint(source));
  if (after != before) return fail(Code::aborted, "{} changed while it was being copied; try again", source);
  if (::chmod(target.c_str(), 0444) < 0) return os_error(errno, "protect '{}'", target);
  TRY(sync_path(target));
  std::ignore = link_file(target, known);  // Another call may have been faster.
  return {};
}

Result<> import_template(const Template& source, const std::string& build_id, const std::string& directory) {
  const Result<Fd> lock = lock_for_change(directory);
  TRY(lock);
  const std::string link = path_in(directory, source_link);
  if (follow_link(link)) return {};
  TRY(clear_image(directory));
  Template copy = source;
  for (const FileKey& key : file_keys) {
    if ((source.*key.path).empty()) continue;
    TRY(import_file(source.*key.path, path_in(directory, key.name)));
    copy.*key.path = key.name;
  }
  TRY_LET(now, source.build_id());
  if (now != build_id) return fail(Code::aborted, "{} changed while it was being copied; try again", source.directory);
  TRY(copy.save(directory));
  TRY(sync_files_in(directory));
  if (::symlink(source.directory.c_str(), link.c_str()) < 0) return os_error(errno, "create '{}'", link);
  sweep_bases();  // removes this template's previous build
  return {};
}

bool is_current(const std::string& directory) {
  const auto source = follow_link(path_in(directory, source_link));
  if (!source) return false;
  const auto description = Template::load(*source);
  const auto build_id = description ? description->build_id() : description.error();
  return build_id && *build_id == base_name(directory);
}

Result<> sweep_base(const std::string& directory) {
  if (is_current(directory)) return {};
  const auto unused = lock_directory(directory, LOCK_EX | LOCK_NB);
  if (!unused || is_current(directory)) return {};
  TRY(unlink_file(path_in(directory, source_link)));
  return remove_tree(directory);
}

Result<> sweep_file(const std::string& path) {
  struct stat file{};
  return ::stat(path.c_str(), &file) == 0 && file.st_nlink == 1 ? unlink_file(path) : Result<>();
}

void sweep(std::string_view kind, Result<> (*sweep_one)(const std::string&)) {
  const auto parent = state_directory(kind);
  const auto names = parent ? list_names(*parent) : parent.error();
  if (!names) return;
  for (const std::string& name : *names) {
    if (const Result<> swept = sweep_one(path_in(*parent, name)); !swept) warn(swept.error().message);
  }
}

}  // namespace

Result<Base> Base::of(const Template& source) {
  TRY_LET(build_id, source.build_id());
  TRY_LET(bases, state_directory("bases"));
  TRY(make_private_directory(bases));
  const std::string directory = path_in(bases, build_id);
  TRY_LET(in_use, hold(directory));
  if (!follow_link(path_in(directory, source_link))) TRY(import_template(source, build_id, directory));
  TRY_LET(description, Template::load(directory));
  return Base{build_id, std::move(description), std::move(in_use)};
}

Result<Fd> Base::lock() const { return lock_for_change(description.directory); }

void sweep_bases() {
  sweep("bases", sweep_base);
  sweep("files", sweep_file);
}

}  // namespace envd::launcher
