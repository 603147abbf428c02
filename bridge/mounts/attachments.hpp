// Keeps a worker attached to every mount of every running sandbox. docs/mounts.md describes the whole.
#pragma once

#include <map>

#include "base/task_group.hpp"
#include "bridge/guest/registry.hpp"
#include "bridge/mounts/roots.hpp"
#include "bridge/mounts/volumes.hpp"

namespace envd::mounts {

class Attachments final : bridge::Registry::Observer {
 public:
  // The registry must not change once this object is destroyed.
  Attachments(bridge::Registry& registry, const Roots& roots, const Volumes& volumes, Duration mount_timeout)
      : roots_(roots), volumes_(volumes), mount_timeout_(mount_timeout) {
    registry.observe(*this);
  }

  // For a reload: has the workers hand over their state and exit, so that the next bridge's workers can continue.
  Task<> suspend();
  void resume();

 private:
  void added(const bridge::EndpointPtr& endpoint) override;
  void removed(const bridge::Endpoint& endpoint) override { sandboxes_.erase(endpoint.id()); }

  Task<> follow_mounts(bridge::EndpointPtr endpoint);
  Task<> keep_attached(bridge::EndpointPtr endpoint, bridge::Mount mount);
  Task<Result<>> attach(const bridge::Endpoint& endpoint, bridge::Guest& guest, const bridge::Mount& mount);
  Task<Result<Fd>> open_stream(const bridge::Endpoint& endpoint, bridge::Guest& guest,
                               const bridge::Mount& mount) const;
  Result<Assignment> assign(const bridge::Mount& mount) const;
  Task<> until_suspended();

  const Roots& roots_;
  const Volumes& volumes_;
  Duration mount_timeout_;
  bool is_suspended_ = false;
  std::size_t workers_ = 0;
  Event changed_;
  std::map<std::string, TaskGroup> sandboxes_;
};

}  // namespace envd::mounts
