// Moves the journal of an agent's commands into its sandbox's log. An agent is asked only while there may be something
// to fetch, so an idle sandbox costs nothing. Root in the guest can forge or withhold any of it.
#pragma once

#include "bridge/logs/sandbox_logs.hpp"

namespace envd::bridge {

class CommandCollector {
 public:
  explicit CommandCollector(SandboxLogs& logs) : logs_(logs) {}

  // Call when a request may have started a command. Polls the agent soon, and then with backoff until no command runs.
  void follow(const EndpointPtr& sandbox);
  // Like `follow`, for the sandboxes recovered at start-up. The polls are staggered.
  void follow_in_turn(std::vector<EndpointPtr> sandboxes);
  // Fetches the journal now, with a short timeout, if the sandbox may have run any command.
  Task<> collect(EndpointPtr sandbox);

  // Stops fetching for a reload, since entries that this process fetched afterwards would be lost.
  Task<> suspend();
  void resume() { is_suspended_ = false; }

 private:
  struct Followed {
    bool may_have_entries = true;
    Event activity;
    Mutex asking;
  };

  std::shared_ptr<Followed> start_following(const EndpointPtr& sandbox);
  Task<> keep_collecting(EndpointPtr sandbox, std::shared_ptr<Followed> followed);
  // Returns whether there may be more entries later.
  Task<bool> fetch(Endpoint& sandbox, Followed& followed);

  SandboxLogs& logs_;
  std::map<const Endpoint*, std::shared_ptr<Followed>> followed_;
  bool is_suspended_ = false;
  std::size_t fetches_ = 0;
  TaskGroup tasks_;
};

}  // namespace envd::bridge
