// WatchDir, and the watchers that clients poll
#include "agent/files/watchers.hpp"

#include "agent/files/convert.hpp"
#include "agent/files/handlers.hpp"
#include "agent/resumable.hpp"
#include "base/loop.hpp"
#include "base/secret.hpp"
#include "fs/watch.hpp"

namespace envd::agent {

// A watch, which counts against the limit from before it is armed.
class Watcher {
 public:
  explicit Watcher(Watchers& all) : all_(all) { ++all_.count; }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() { --all_.count; }

  std::unique_ptr<fs::Watch> watch;

 private:
  Watchers& all_;
};

namespace {

constexpr std::size_t events_per_write = 256;
// A poll waits at most this long for events that the kernel has already queued, so that a client sees its own changes.
constexpr Duration longest_catch_up = 2s;

Task<Result<std::shared_ptr<Watcher>>> start_watcher(Call& call, msg::WatchRequest request) {
  const Limits& limits = call.agent.options.limits;
  CO_TRY_LET(caller, caller_of(call));
  if (call.agent.watchers.count >= limits.watchers) {
    co_return fail(Code::resource_exhausted, "the limit of {} watchers is reached (--max-watchers)", limits.watchers);
  }
  auto watcher = std::make_shared<Watcher>(call.agent.watchers);
  const fs::WatchOptions options{request.recursive, request.include_entry, request.allow_network_mounts};
  CO_TRY_LET(watch,
             co_await fs::Watch::start(std::move(caller), std::move(request.path), options, limits.watcher_events));
  watcher->watch = std::move(watch);
  co_return watcher;
}

Result<msg::GetWatcherEventsResponse> next_page(fs::Watch& watch, std::size_t& left) {
  TRY_LET(events, watch.take(std::min(left, events_per_write)));
  left -= events.size();
  msg::GetWatcherEventsResponse page;
  for (fs::WatchEvent& event : events) page.events.push_back(to_message(std::move(event)));
  return page;
}

Error no_such_watcher(const msg::WatcherId& id) {
  return fail(Code::not_found, "watcher '{}' not found", id.watcher_id);
}

Result<std::shared_ptr<Watcher>> adopt_watcher(Agent& agent, const fs::SavedWatch& saved) {
  TRY_LET(watch, fs::Watch::adopt(saved, agent.fs_roots, agent.options.limits.watcher_events));
  auto watcher = std::make_shared<Watcher>(agent.watchers);
  watcher->watch = std::move(watch);
  return watcher;
}

Task<Result<>> stream_events(Call& call, fs::Watch& watch, Replies<msg::WatchDirResponse> replies) {
  const Resumable resumable(call, [&watch] { return watch.save(); });
  while (true) {
    CO_TRY(co_await replies.flush());
    const bool is_ready = co_await within(replies.keepalive_interval(), watch.until_ready());
    if (!is_ready) replies.queue({.keepalive = Empty()});
    CO_TRY_LET(events, watch.take(events_per_write));
    for (fs::WatchEvent& event : events) replies.queue({.filesystem = to_message(std::move(event))});
    co_await share_loop();
  }
}

}  // namespace

Result<Watchers::State> Watchers::save() const {
  TRY_LET(inotify, fs::Watch::save_inotify());
  State state{inotify};
  for (const auto& [id, watcher] : polled) {
    TRY_LET(saved, watcher->watch->save());
    state.polled.push_back({id, std::move(saved)});
  }
  return state;
}

Result<> Watchers::adopt(Agent& agent, const State& state) {
  TRY(fs::Watch::adopt_inotify(state.inotify));
  for (const auto& [id, saved] : state.polled) {
    TRY_LET(watcher, adopt_watcher(agent, saved));
    polled.emplace(id, std::move(watcher));
  }
  return {};
}

Task<Result<>> watch_directory(Call& call, msg::WatchRequest request, Replies<msg::WatchDirResponse> replies) {
  CO_TRY_LET(watcher, co_await start_watcher(call, std::move(request)));
  replies.queue({.start = Empty()});
  co_return co_await stream_events(call, *watcher->watch, replies);
}

Task<Result<>> resume_watch(Call& call) {
  CO_TRY_LET(saved, resumed_state<fs::SavedWatch>(call));
  CO_TRY_LET(watcher, adopt_watcher(call.agent, std::exchange(saved, {})));
  const Replies<msg::WatchDirResponse> replies(*call.rpc);
  co_return co_await stream_events(call, *watcher->watch, replies);
}

Task<Result<msg::WatcherId>> create_watcher(Call& call, msg::WatchRequest request) {
  CO_TRY_LET(watcher, co_await start_watcher(call, std::move(request)));
  msg::WatcherId id{"w" + random_id(20)};
  call.agent.watchers.polled.emplace(id.watcher_id, std::move(watcher));
  co_return id;
}

Task<Result<>> get_watcher_events(Call& call, msg::WatcherId request, Pages<msg::GetWatcherEventsResponse> pages) {
  const auto found = call.agent.watchers.polled.find(request.watcher_id);
  if (found == call.agent.watchers.polled.end()) co_return no_such_watcher(request);
  const std::shared_ptr<Watcher> watcher = found->second;  // it may be removed during the wait
  co_await within(longest_catch_up, watcher->watch->until_current());
  std::size_t left = watcher->watch->ready_count();
  CO_TRY_LET(page, next_page(*watcher->watch, left));
  if (left == 0) {
    pages.send_only(page);
    co_return {};
  }
  while (!page.events.empty()) {
    CO_TRY(co_await pages.send(page));
    // If the remaining events were dropped meanwhile, the next poll reports the error.
    auto next = next_page(*watcher->watch, left);
    page = next ? std::move(*next) : msg::GetWatcherEventsResponse();
  }
  co_return {};
}

Task<Result<Empty>> remove_watcher(Call& call, msg::WatcherId request) {
  if (call.agent.watchers.polled.erase(request.watcher_id) == 0) co_return no_such_watcher(request);
  co_return Empty();
}

}  // namespace envd::agent
