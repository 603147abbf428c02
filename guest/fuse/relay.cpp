#include "guest/fuse/relay.hpp"

#include <linux/fuse.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/blocking.hpp"
#include "guest/fuse/device.hpp"

namespace envd::guest {
namespace {

// Past this, requests wait in the kernel.
constexpr std::size_t max_queued_bytes = 4 << 20;
constexpr Duration tick = 500ms;
constexpr Duration tick_in_refresh = 2ms;
// Bounded, since a caller that waits at the gate may hold a lock that the refresh needs.
constexpr Duration longest_at_gate = 2s;

fuse_in_header header_of(std::string_view request) { return struct_at<fuse_in_header>(request); }
bool has_caller(std::string_view request) { return header_of(request).unique % 2 == 0; }

}  // namespace

Result<std::shared_ptr<Relay>> Relay::create(Fd device, std::string path, Duration timeout) {
  Fd doorbell(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!doorbell) return os_error(errno, "eventfd");
  return std::make_shared<Relay>(std::move(device), std::move(doorbell), std::move(path), timeout);
}

Result<std::shared_ptr<Relay>> Relay::start(Fd device, std::string path, Duration timeout) {
  TRY_LET(relay, create(std::move(device), std::move(path), timeout));
  return start_threads(std::move(relay));
}

std::shared_ptr<Relay> Relay::start_threads(std::shared_ptr<Relay> relay) {
  in_background([relay] { relay->notifier_.run(); }, Lane::own_thread);
  in_background([relay] { relay->run(); }, Lane::own_thread);
  return relay;
}

Relay::Relay(Fd device, Fd doorbell, std::string path, Duration timeout)
    : device_(std::move(device)),
      doorbell_(std::move(doorbell)),
      timeout_(timeout),
      notifier_(device_.get(), std::move(path)) {}

void Relay::attach(Fd socket, const User& default_user) {
  const std::lock_guard lock(mutex_);
  offered_ = {std::move(socket), own_request(mount_hello, 0, {}, default_user.uid, default_user.gid)};
  ::eventfd_write(doorbell_.get(), 1);
}

void Relay::run() {
  std::unique_lock working(working_);
  for (TimePoint before = Clock::now();;) {
    const bool has_room = queued_bytes_ < max_queued_bytes || silence_ >= timeout_;
    const bool can_send = stream_.has_received_frame && !unsent_.empty();
    const bool is_waiting = !unsent_.empty() || !unanswered_.empty();
    std::array<pollfd, 3> events{{{device_.get(), static_cast<short>(has_room ? POLLIN : 0)},
                                  {stream_.socket.get(), static_cast<short>(can_send ? POLLIN | POLLOUT : POLLIN)},
                                  {doorbell_.get(), POLLIN}}};
    const bool is_refreshing = stream_.has_received_frame && (has_unconfirmed_ || stream_.gate_opens_by != TimePoint());
    const bool may_sleep = !is_waiting && !is_refreshing && buffer_.size() == 0;
    const int poll_timeout_ms = may_sleep ? -1 : static_cast<int>(to_millis(is_refreshing ? tick_in_refresh : tick));
    working.unlock();
    const int ready = ::poll(events.data(), events.size(), poll_timeout_ms);
    working.lock();
    if (ready == 0 && !is_waiting) {
      buffer_ = Buffer(0);
      stream_.frames.shrink();
    }
    // Count at most one tick, since the clock jumps after a pause of the VM.
    const TimePoint now = Clock::now();
    if (is_waiting) silence_ += std::min(now - before, tick);
    before = now;

    if (events[0].revents != 0 && !take_requests()) break;
    if ((events[1].revents & ~POLLOUT) != 0 && !receive()) detach(false);
    if (eventfd_t rings = 0; events[2].revents != 0) {
      detach(false);
      const std::lock_guard lock(mutex_);
      ::eventfd_read(doorbell_.get(), &rings);
      stream_ = std::exchange(offered_, {});
      silence_ = {};
    }
    if (is_refreshing && stream_.has_received_frame) finish_refresh(events[0].revents == 0);
    if (silence_ >= timeout_) fail_pending_requests();
    if (stream_.has_received_frame && !send()) detach(false);
  }
  stream_ = {};
  notifier_.stop();
  has_ended_ = true;
}

// False once the filesystem is gone.
bool Relay::take_requests() {
  if (buffer_.size() == 0) buffer_ = Buffer(largest_mount_frame);
  const ssize_t size = ::read(device_.get(), buffer_.space().data(), buffer_.size());
  if (size < 0) return errno == EAGAIN || errno == ENOENT || errno == EINTR;
  const std::string_view request = buffer_.first(size);
  const fuse_in_header header = header_of(request);
  if (header.opcode == FUSE_FORGET) {
    forget(header.nodeid, struct_at<fuse_forget_in>(request, sizeof header).nlookup);
  } else if (header.opcode == FUSE_BATCH_FORGET) {
    for (auto at = sizeof header + sizeof(fuse_batch_forget_in); at < request.size(); at += sizeof(fuse_forget_one)) {
      const auto one = struct_at<fuse_forget_one>(request, at);
      forget(one.nodeid, one.nlookup);
    }
  } else if (header.opcode == FUSE_INTERRUPT) {
    // Ignored: the request will be answered, or time out.
  } else if (silence_ >= timeout_) {
    fail_request(device_.get(), header.unique, EIO);
  } else {
    enqueue(std::string(request));
  }
  return true;
}

// Only a node's last FORGET is sent to the host, which can then close a deleted file.
void Relay::forget(std::uint64_t node, std::uint64_t lookups) {
  if (!nodes_.forget(node, lookups) || silence_ >= timeout_) return;
  std::string request = own_request(FUSE_FORGET, node, bytes_of(fuse_forget_in{lookups}));
  if (unsent_.empty() || header_of(unsent_.back()).opcode != FUSE_FORGET) {
    enqueue(std::move(request));
    return;
  }
  // FORGETs come by the thousand and get no answer, so they are batched into one write.
  queued_bytes_ += request.size();
  unsent_.back() += request;
}

void Relay::enqueue(std::string request, bool is_urgent) {
  queued_bytes_ += request.size();
  unsent_.insert(is_urgent ? unsent_.begin() : unsent_.end(), std::move(request));
}

Result<> Relay::send() {
  while (!unsent_.empty()) {
    if (const fuse_in_header next = header_of(unsent_.front()); stream_.sent == 0 && has_caller(unsent_.front())) {
      if (next.opcode == FUSE_GETATTR && next.nodeid == FUSE_ROOT_ID && stream_.gate_opens_by != TimePoint()) {
        at_gate_.push_back(std::move(unsent_.front()));
        unsent_.pop_front();
        continue;
      }
      // Confirming the node's path first spares the server a search for it.
      for (std::string& request : nodes_.confirm(next.nodeid)) enqueue(std::move(request), true);
    }
    const std::string_view rest = std::string_view(unsent_.front()).substr(stream_.sent);
    const ssize_t count = ::send(stream_.socket.get(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) break;
    if (count < 0) return os_error(errno, "write the mount's stream");
    stream_.sent += count;
    if (stream_.sent < unsent_.front().size()) break;
    if (header_of(unsent_.front()).opcode == FUSE_FORGET) {
      queued_bytes_ -= stream_.sent;
    } else {
      unanswered_.push_back(std::move(unsent_.front()));
    }
    unsent_.pop_front();
    stream_.sent = 0;
  }
  return {};
}

Result<> Relay::receive() {
  while (true) {
    TRY_LET(frame, stream_.frames.next(stream_.socket.get()));
    if (!frame) return {};
    silence_ = {};
    if (!std::exchange(stream_.has_received_frame, true)) {
      enqueue(stream_.hello, true);
      stream_.gate_opens_by = Clock::now() + longest_at_gate;
    }
    const auto header = struct_at<fuse_out_header>(*frame);
    if (header.unique != 0) {
      deliver(*frame);
      continue;
    }
    switch (static_cast<MountNotice>(header.error)) {
      case MountNotice::ping: break;
      case MountNotice::refresh: refresh(); break;
      case MountNotice::keep: stream_.kept.emplace_back(frame->substr(sizeof header)); break;
      case MountNotice::goodbye: detach(true); return {};
      default:
        if (!notifier_.pass_on(*frame)) refresh();
    }
  }
}

void Relay::deliver(std::string_view answer) {
  const auto header = struct_at<fuse_out_header>(answer);
  const auto request =
      std::ranges::find(unanswered_, header.unique, [](const auto& one) { return header_of(one).unique; });
  if (request == unanswered_.end()) return;
  if (has_caller(*request) && write_all(device_.get(), answer) && header.error == 0)
    nodes_.note_answer(*request, answer);
  queued_bytes_ -= request->size();
  unanswered_.erase(request);
}

void Relay::refresh() {
  nodes_.mark_all_unconfirmed();
  notifier_.drop_all(nodes_.ids());
  has_unconfirmed_ = true;
}

// Once the kernel has dropped all that it can, the remaining nodes are in use, and are confirmed with the server.
void Relay::finish_refresh(bool device_is_empty) {
  const auto is_confirm = [](const std::string& request) { return header_of(request).opcode == mount_confirm; };
  const bool is_quiet = device_is_empty && notifier_.is_idle();
  if (is_quiet && std::exchange(has_unconfirmed_, false)) {
    for (const std::uint64_t id : nodes_.ids()) {
      std::vector<std::string> requests = nodes_.confirm(id);
      for (; !requests.empty(); requests.pop_back()) enqueue(std::move(requests.back()));
    }
  }
  const bool is_done =
      is_quiet && std::ranges::none_of(unsent_, is_confirm) && std::ranges::none_of(unanswered_, is_confirm);
  if (is_done || Clock::now() > stream_.gate_opens_by) open_gate();
}

void Relay::open_gate() {
  stream_.gate_opens_by = {};
  for (std::string& request : std::exchange(at_gate_, {})) unsent_.push_back(std::move(request));
}

void Relay::detach(bool was_orderly) {
  open_gate();
  drop_cached_attributes(device_.get(), FUSE_ROOT_ID);
  for (; !unanswered_.empty(); unanswered_.pop_back()) {
    std::string& request = unanswered_.back();
    if (!was_orderly)
      bytes_of(maybe_executed_pid).copy(&request[offsetof(fuse_in_header, pid)], sizeof maybe_executed_pid);
    unsent_.push_front(std::move(request));
  }
  // Drop hello and confirm requests: the next stream gets new ones.
  std::erase_if(unsent_, [this](const std::string& request) {
    const bool is_spent = header_of(request).opcode == mount_hello || header_of(request).opcode == mount_confirm;
    if (is_spent) queued_bytes_ -= request.size();
    return is_spent;
  });
  for (std::string& request : stream_.kept) {
    if (nodes_.has(header_of(request).nodeid)) enqueue(std::move(request), true);
  }
  stream_ = {};
}

// Fails all pending requests with EIO. Until the host responds again, new ones fail at once.
void Relay::fail_pending_requests() {
  const auto fail_caller = [this](const std::string& request) {
    if (!has_caller(request)) return false;
    fail_request(device_.get(), header_of(request).unique, EIO);
    queued_bytes_ -= request.size();
    return true;
  };
  // A partly sent request cannot be withdrawn, so its stream is dropped too.
  if (stream_.sent > 0) detach(false);
  std::erase_if(unanswered_, fail_caller);
  std::erase_if(unsent_, fail_caller);
}

}  // namespace envd::guest
