// A mount across an upgrade of the agent. Its device and its stream stay open, so the host sees nothing of it.
#include "base/handover.hpp"
#include "guest/fuse/host_mounts.hpp"

namespace envd::guest {

CachedNodes::State CachedNodes::save() const {
  State state{epoch_};
  state.nodes.reserve(nodes_.size());
  for (const auto& [id, node] : nodes_)
    state.nodes.push_back({id, node.lookups, node.epoch, node.name.first, node.name.second});
  return state;
}

void CachedNodes::adopt(const State& state) {
  epoch_ = state.epoch;
  for (const State::Entry& entry : state.nodes) {
    const Name name{entry.directory, entry.name};
    nodes_[entry.id] = {entry.lookups, entry.epoch, name};
    if (entry.directory != 0) names_[name] = entry.id;
  }
}

Result<Relay::State> Relay::save() {
  std::unique_lock paused(working_, std::try_to_lock);
  const std::lock_guard lock(mutex_);
  if (!paused || offered_.socket || !notifier_.is_idle()) return handover::busy("a mount is at work");
  handover::hold(std::move(paused));
  return State{.device = handover::keep(device_.get()),
               .timeout = timeout_,
               .socket = handover::keep(stream_.socket.get()),
               .hello = stream_.hello,
               .received = std::string(stream_.frames.unread()),
               .has_received_frame = stream_.has_received_frame,
               .gate_opens_by = stream_.gate_opens_by,
               .sent = stream_.sent,
               .kept = {stream_.kept.begin(), stream_.kept.end()},
               .nodes = nodes_.save(),
               .has_unconfirmed = has_unconfirmed_,
               .at_gate = at_gate_,
               .unsent = {unsent_.begin(), unsent_.end()},
               .unanswered = {unanswered_.begin(), unanswered_.end()},
               .queued_bytes = queued_bytes_,
               .silence = silence_};
}

Result<std::shared_ptr<Relay>> Relay::adopt(const State& state, std::string path) {
  TRY_LET(relay, create(handover::take(state.device), std::move(path), state.timeout));
  relay->stream_ = {.socket = handover::take(state.socket),
                    .hello = state.hello,
                    .has_received_frame = state.has_received_frame,
                    .gate_opens_by = state.gate_opens_by,
                    .sent = state.sent,
                    .kept = {state.kept.begin(), state.kept.end()}};
  relay->stream_.frames.put_back(state.received);
  relay->nodes_.adopt(state.nodes);
  relay->has_unconfirmed_ = state.has_unconfirmed;
  relay->at_gate_ = state.at_gate;
  relay->unsent_.assign(state.unsent.begin(), state.unsent.end());
  relay->unanswered_.assign(state.unanswered.begin(), state.unanswered.end());
  relay->queued_bytes_ = state.queued_bytes;
  relay->silence_ = state.silence;
  return start_threads(std::move(relay));
}

Result<std::vector<HostMounts::State>> HostMounts::save() const {
  std::vector<State> all;
  for (const auto& [point, real_path, relay] : mounted_) {
    if (relay->has_ended()) continue;
    TRY_LET(saved, relay->save());
    all.push_back({point, real_path, std::move(saved)});
  }
  return all;
}

Result<> HostMounts::adopt(const std::vector<State>& all) {
  for (const auto& [point, real_path, saved] : all) {
    TRY_LET(relay, Relay::adopt(saved, real_path));
    mounted_.push_back({point, real_path, std::move(relay)});
  }
  return {};
}

}  // namespace envd::guest
