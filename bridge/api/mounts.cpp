#include "bridge/api/mounts.hpp"

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "fs/path.hpp"

namespace envd::bridge {
namespace {

// Strips trailing slashes, since users often write "/mnt/data/", and validates the path.
Result<std::string> clean_mount_path(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  TRY(check_mount_path(path));
  return path;
}

Result<std::vector<MountRequest::Folder>> read_folders(std::string_view text) {
  std::vector<MountRequest::Folder> folders;
  text = trim(strip_bom(text));
  if (!text.empty()) TRY(from_plain_json(text, folders));
  return folders;
}

Result<> check_apart(const Mounts& mounts) {
  for (const Mount& inner : mounts) {
    for (const Mount& outer : mounts) {
      if (&inner == &outer || !fs::is_within(inner.path, outer.path)) continue;
      return fail(Code::invalid_argument, "the mount path '{}' is at or below another, '{}'", excerpt(inner.path),
                  excerpt(outer.path));
    }
  }
  return {};
}

}  // namespace

Result<MountRequest> to_mount_request(const SandboxBody& body) {
  MountRequest request;
  if (body.metadata && body.metadata->contains(host_mount_key)) {
    auto folders = read_folders(body.metadata->find(host_mount_key)->second);
    if (!folders) return folders.error().with_context("metadata.host-mount");
    request.folders = std::move(*folders);
  }
  if (!body.volumes) return request;
  request.volumes.emplace();
  for (const auto& [wanted] : *body.volumes) {
    request.volumes->push_back({.path = wanted.path, .volume_id = wanted.name, .read_only = wanted.read_only});
  }
  return request;
}

// Inherited mounts are validated too, since the mount roots or the volumes may have changed.
Task<Result<MountPlan>> plan_mounts(Services& services, Team owner, MountRequest request, Mounts inherited) {
  std::vector<MountRequest::Folder> folders = request.folders.value_or(std::vector<MountRequest::Folder>());
  Mounts volumes = request.volumes.value_or(Mounts());
  for (const Mount& mount : inherited) {
    if (mount.is_volume() && !request.volumes) volumes.push_back(mount);
    if (!mount.is_volume() && !request.folders) folders.push_back({mount.path, mount.host_path, mount.read_only});
  }
  if (folders.size() + volumes.size() > max_mounts) {
    co_return fail(Code::invalid_argument, "a sandbox may have {} mounts", max_mounts);
  }

  if (!folders.empty()) CO_TRY(owner.check(Grant::mounts));

  MountPlan plan;
  for (const Mount& wanted : volumes) {
    CO_TRY_LET(path, clean_mount_path(wanted.path));
    const Result<mounts::VolumePtr> volume = services.volumes.find(wanted.volume_id, owner.name);
    if (!volume && volume.error().code == Code::not_found) {
      const std::string& name = wanted.volume_name.empty() ? wanted.volume_id : wanted.volume_name;
      co_return fail(Code::invalid_argument, "volumeMounts: there is no volume '{}'", excerpt(name));
    }
    CO_TRY(volume);
    plan.mounts.push_back({path, "", (*volume)->id, (*volume)->name, wanted.read_only});
    plan.volumes.push_back(*volume);
  }
  for (const MountRequest::Folder& wanted : folders) {
    CO_TRY_LET(path, clean_mount_path(wanted.path));
    CO_TRY_LET(grant, co_await services.roots.admit(wanted.host_path, wanted.read_only));
    plan.mounts.push_back({.path = path, .host_path = grant.real_path, .read_only = grant.read_only});
  }
  CO_TRY(check_apart(plan.mounts));
  co_return std::move(plan);
}

}  // namespace envd::bridge
