#include "bridge/mounts/attachments.hpp"

#include <algorithm>
#include <array>

#include "base/child.hpp"
#include "base/counted.hpp"
#include "base/log.hpp"
#include "base/utf8.hpp"
#include "rpc/socket.hpp"

namespace envd::mounts {
namespace {

constexpr Duration first_retry = 20ms;
constexpr Duration longest_retry = 2s;
// A worker that exits sooner is restarted with backoff, so that a guest that can crash it cannot keep the bridge busy.
constexpr Duration stable_uptime = 1s;
constexpr Duration time_to_hand_over = 5s;

// Waits for the worker to exit, and returns the error that it reported, if any.
Task<Result<>> until_gone(Stream& control) {
  std::array<char, 256> error_text{};
  const Result<std::size_t> size = co_await control.read(error_text);
  co_await control.discard_all();
  if (!size || *size == 0) co_return {};
  co_return Error(Code::unavailable, printable(std::string_view(error_text.data(), *size)));
}

}  // namespace

void Attachments::added(const bridge::EndpointPtr& endpoint) {
  sandboxes_[endpoint->id()].spawn(follow_mounts(endpoint));
}

Task<> Attachments::until_suspended() {
  while (!is_suspended_) co_await changed_.wait();
}

Task<> Attachments::suspend() {
  is_suspended_ = true;
  changed_.notify();
  const TimePoint deadline = Clock::now() + time_to_hand_over;
  while (workers_ > 0 && Clock::now() < deadline) co_await within(deadline - Clock::now(), changed_.next());
}

void Attachments::resume() {
  is_suspended_ = false;
  changed_.notify();
}

Task<> Attachments::follow_mounts(bridge::EndpointPtr endpoint) {
  std::map<std::string, TaskGroup> attached;
  while (true) {
    const bridge::Mounts mounts = endpoint->access().mounts;
    const std::size_t dropped = std::erase_if(
        attached, [&](const auto& one) { return std::ranges::count(mounts, one.first, &bridge::Mount::key) == 0; });
    for (const bridge::Mount& mount : mounts) {
      if (!attached.contains(mount.key())) attached[mount.key()].spawn(keep_attached(endpoint, mount));
    }
    // While a registration was removing a mount, that mount's task may have set it up again.
    if (const std::shared_ptr<bridge::Guest> guest = endpoint->guest(); guest && dropped > 0) {
      (void)co_await bridge::set_up_mounts(*guest, endpoint->access().access_token, mounts, mount_timeout_);
    }
    while (endpoint->access().mounts == mounts) co_await endpoint->until_changed();
  }
}

Task<> Attachments::keep_attached(bridge::EndpointPtr endpoint, bridge::Mount mount) {
  std::string last_error;
  for (Duration pause = first_retry;;) {
    while (is_suspended_) co_await changed_.wait();
    while (!endpoint->guest()) co_await endpoint->until_changed();
    const std::shared_ptr<bridge::Guest> guest = endpoint->guest();
    co_await guest->parking().until_unparked();
    if (endpoint->guest() != guest || is_suspended_) continue;

    const TimePoint start = Clock::now();
    Task<> is_cut = first_of(guest->until_retired(), guest->until_reset());
    const auto ended = co_await unless(std::move(is_cut), attach(*endpoint, *guest, mount));
    if (!ended || guest->parking().is_parked()) continue;
    const std::string error = *ended ? "" : ended->error().message;
    if (std::exchange(last_error, error) != error && !error.empty()) {
      log::warn("a mount is not being served", {{"sandboxID", endpoint->id()}, {"path", mount.path}, {"error", error}});
    }
    pause = Clock::now() - start > stable_uptime ? first_retry : std::min(pause * 2, longest_retry);
    co_await sleep_for(pause);
  }
}

Result<Assignment> Attachments::assign(const bridge::Mount& mount) const {
  if (!mount.is_volume()) return roots_.assign(mount.host_path, mount.read_only);
  TRY_LET(volume, volumes_.find(mount.volume_id, operator_team));
  return Assignment{volume->directory, std::string(volume_files), mount.read_only, volume->size_limit};
}

// If the attach fails, set up the mounts again and retry: an agent that has restarted has forgotten them.
Task<Result<Fd>> Attachments::open_stream(const bridge::Endpoint& endpoint, bridge::Guest& guest,
                                          const bridge::Mount& mount) const {
  const std::string target = "/mounts/attach?key=" + mount.key();
  const std::string token = endpoint.access().access_token;
  Result<bridge::Link> first = co_await guest.upgrade(target, mount_protocol, token);
  std::optional<bridge::Link> link;
  if (first) {
    link.emplace(std::move(*first));
  } else {
    CO_TRY(co_await bridge::set_up_mounts(guest, token, endpoint.access().mounts, mount_timeout_));
    CO_TRY_LET(second, co_await guest.upgrade(target, mount_protocol, token));
    link.emplace(std::move(second));
  }
  CO_TRY_LET(raw, link->release());
  if (!raw.input.empty()) co_return fail(Code::invalid_argument, "the agent spoke out of turn");
  co_return std::move(raw.socket);
}

// Starts one worker, and waits until it exits or must hand over.
Task<Result<>> Attachments::attach(const bridge::Endpoint& endpoint, bridge::Guest& guest, const bridge::Mount& mount) {
  const bridge::ParkingLot::Hold hold(guest.parking());
  const Counted counted(workers_);
  const auto until_due = [&] { return first_of(guest.parking().until_parked(), until_suspended()); };
  auto stream = co_await unless(until_due(), open_stream(endpoint, guest, mount));
  if (!stream) co_return {};
  CO_TRY(*stream);

  CO_TRY_LET(ends, socket_pair(SOCK_STREAM));
  Stream control(std::move(ends[0]));
  Fd theirs = std::move(ends[1]);
  // If the folder is unavailable, still start a worker: it returns errors, so the guest need not wait for a timeout.
  const Result<Assignment> assignment = assign(mount);
  const std::vector<std::string> argv = worker_argv(endpoint.id(), assignment ? *assignment : Assignment());
  const std::array<char*, 1> no_environment{};
  const std::array descriptors{theirs.get(), (*stream)->get()};
  CO_TRY_LET(pid, start_child("/proc/self/exe", argv, no_environment.data(), descriptors));
  const Child worker(pid);
  theirs = Fd();
  stream.reset();

  std::optional<Result<>> ended = co_await unless(until_due(), until_gone(control));
  if (!ended) {
    control.shutdown_write();
    co_await within(time_to_hand_over, control.discard_all());
  }
  changed_.notify();
  CO_TRY(assignment);
  co_return ended.value_or(Result<>());
}

}  // namespace envd::mounts
