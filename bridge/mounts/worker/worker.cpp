#include "bridge/mounts/worker/worker.hpp"

#include <linux/fuse.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "bridge/mounts/worker/confine.hpp"
#include "bridge/mounts/worker/server.hpp"

namespace envd::mounts {
namespace {

constexpr int bridge_fd = STDIN_FILENO;
constexpr int guest_fd = STDOUT_FILENO;
// Keep-alive interval. After a snapshot that the bridge did not take, only a write reveals that the stream is dead.
constexpr Duration ping_interval = 2s;
// Changes gather for this long, so that a burst costs the guest one invalidation.
constexpr Duration change_delay = 50ms;
constexpr Duration writer_idle_time = 10ms;
constexpr Duration time_to_hang_up = 5s;

// Unlike paths within the folder, this one may cross into another filesystem.
Result<Entry> open_folder(int root, const std::string& relative) {
  const open_how how{.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
  Fd fd(static_cast<int>(::syscall(SYS_openat2, root, relative.c_str(), &how, sizeof how)));
  if (!fd) return os_error(errno, "open the folder");
  return Entry::of(std::move(fd));
}

class Worker {
 public:
  explicit Worker(Assignment assignment) : assignment_(std::move(assignment)) {}

  Result<> run() {
    Result<Folder> folder = open();
    if (!folder) (void)write_all(bridge_fd, folder.error().message);
    TRY(drop_privileges(folder ? &folder->root() : nullptr));
    TRY_LET(server, Server::start(folder ? std::optional(std::move(*folder)) : std::nullopt,
                                  [this](std::span<iovec> pieces) { send(pieces); }));
    TRY(confine(server->tree() ? &server->tree()->folder.root() : nullptr, assignment_.read_only));
    if (!serve(*server)) return {};  // the guest has gone
    server->hand_over();
    server->notify(MountNotice::goodbye);
    wait_for_hangup();
    return {};
  }

 private:
  Result<Folder> open() {
    TRY_LET(root, open_at(AT_FDCWD, assignment_.root, O_PATH | O_DIRECTORY));
    root_ = std::move(root);
    TRY_LET(top, open_folder(root_.get(), assignment_.relative));
    std::optional<Quota> quota;
    if (assignment_.volume_limit) {
      TRY_LET(ledger, open_at(root_.get(), std::string(volume_ledger), O_RDWR));
      quota.emplace(std::move(ledger), *assignment_.volume_limit);
    }
    return Folder(std::move(top), assignment_.read_only, std::move(quota));
  }

  // Whether the folder's path still leads to the directory being served. If not, this worker exits and the next one
  // opens the path again.
  bool is_in_place(const Tree& tree) const {
    // EACCES proves nothing: a worker started as root now runs as the folder's owner, who may lack search permission.
    const Result<Fd> root = open_at(AT_FDCWD, assignment_.root, O_PATH | O_DIRECTORY);
    if (!root && root.error().os_error != EACCES) return false;
    const Result<Entry> now = open_folder(root ? root->get() : root_.get(), assignment_.relative);
    if (!now) return now.error().os_error == EACCES;
    const struct stat& served = tree.folder.root().status;
    return now->status.st_nlink > 0 && now->status.st_ino == served.st_ino && now->status.st_dev == served.st_dev;
  }

  Result<> serve(Server& server) {
    MountFrames frames(sizeof(fuse_in_header));
    Tree* const tree = server.tree();
    TimePoint ping_at = Clock::now() + ping_interval;
    TimePoint report_at = TimePoint::max();
    TimePoint close_at = TimePoint::max();
    for (bool may_have_more = false; !is_broken_;) {
      const bool awaits_changes = tree && report_at == TimePoint::max();
      std::array<pollfd, 3> events{
          {{bridge_fd, POLLIN}, {guest_fd, POLLIN}, {awaits_changes ? tree->watches.fd() : -1, POLLIN}}};
      const Duration timeout = may_have_more ? 0s : std::min({ping_at, report_at, close_at}) - Clock::now() + 1ms;
      ::poll(events.data(), events.size(), static_cast<int>(std::max<std::int64_t>(to_millis(timeout), 0)));
      if (events[0].revents != 0) return {};

      const TimePoint now = Clock::now();
      if (events[2].revents != 0) report_at = now + change_delay;
      if (tree && now >= report_at) {
        tree->report_changes();
        report_at = TimePoint::max();
      }
      if (tree && now >= close_at) {
        tree->held.close_idle_writers();
        close_at = TimePoint::max();
      }
      if (now >= ping_at) {
        if (!tree || !is_in_place(*tree)) return {};
        tree->release_excess();
        server.notify(MountNotice::ping);
        ping_at = now + ping_interval;
      }
      TRY_LET(request, frames.next(guest_fd));
      may_have_more = request.has_value();
      if (request) server.handle(*request);
      if (tree && tree->held.has_writers()) close_at = std::min(close_at, now + writer_idle_time);
    }
    return fail(Code::unavailable, "the guest's stream has broken");
  }

  // Blocks while the guest does not read, which stalls only this mount.
  void send(std::span<iovec> pieces) {
    while (!pieces.empty() && !is_broken_) {
      const ssize_t count = ::writev(guest_fd, pieces.data(), static_cast<int>(pieces.size()));
      if (count < 0) {
        is_broken_ = errno != EAGAIN || !wait_for(POLLOUT);
        continue;
      }
      auto left = static_cast<std::size_t>(count);
      for (; !pieces.empty() && left >= pieces[0].iov_len; pieces = pieces.subspan(1)) left -= pieces[0].iov_len;
      if (!pieces.empty()) pieces[0] = {static_cast<char*>(pieces[0].iov_base) + left, pieces[0].iov_len - left};
    }
  }

  // Polls the guest's stream. Once the bridge has asked the worker to exit, all waits together get a few seconds.
  bool wait_for(short event) {
    std::array<pollfd, 2> events{{{guest_fd, event}, {bridge_fd, POLLIN}}};
    if (!leave_by_) {
      ::poll(events.data(), events.size(), -1);
      if (events[1].revents == 0) return true;
      leave_by_ = Clock::now() + time_to_hang_up;
    }
    const std::int64_t left = to_millis(*leave_by_ - Clock::now());
    return left > 0 && ::poll(events.data(), 1, static_cast<int>(left)) > 0;
  }

  // Closing with requests unread would reset the stream, and lose the last answers.
  void wait_for_hangup() {
    leave_by_ = leave_by_.value_or(Clock::now() + time_to_hang_up);
    Buffer unread;
    while (wait_for(POLLIN) && ::read(guest_fd, unread.space().data(), unread.size()) > 0) continue;
  }

  Assignment assignment_;
  Fd root_;
  bool is_broken_ = false;
  std::optional<TimePoint> leave_by_;
};

}  // namespace

std::vector<std::string> worker_argv(const std::string& sandbox_id, const Assignment& assignment) {
  std::vector<std::string> words{"envd-bridge",   std::string(worker_command), sandbox_id,
                                 assignment.root, assignment.relative,         assignment.read_only ? "ro" : "rw"};
  if (assignment.volume_limit) words.push_back(std::to_string(*assignment.volume_limit));
  return words;
}

Result<> run_worker(Arguments arguments) {
  if (arguments.size() != 4 && arguments.size() != 5)
    return fail(Code::invalid_argument, "the bridge starts workers itself");
  ::umask(0);  // the guest has applied its own
  Assignment assignment{arguments[1], arguments[2], arguments[3] != "rw"};
  if (arguments.size() == 5) assignment.volume_limit = parse_integer<std::uint64_t>(arguments[4]).value_or(0);
  const Result<> outcome = Worker(std::move(assignment)).run();
  if (!outcome) (void)write_all(bridge_fd, outcome.error().message);
  return {};
}

}  // namespace envd::mounts
