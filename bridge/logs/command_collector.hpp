// Moves the journal of an agent's commands into its sandbox's log. An agent is asked only while there may be something
// to fetch, so an idle sandbox costs nothing. Root in the guest can forge or withhold any of it.
#pragma once

#include "bridge/logs/sandbox_logs.hpp"

namespace envd::bridge {

class CommandCollector {
 public:
  explicit CommandCollector(SandboxLogs& logs) : logs_(logs) {}

  // A request may have started a command. The agent is asked soon, and then now and again until it runs none.
  void follow(const EndpointPtr& sandbox);
  // The same for those that a restart has found, without asking all at once.
  void follow_in_turn(std::vector<EndpointPtr> sandboxes);
  // Asks now, if it may have run any, and gives up on a guest that is slow.
  Task<> collect(EndpointPtr sandbox);

  // For a reload: what this process fetched after that would be lost with it.
  Task<> suspend();
  void resume() { is_suspended_ = false; }

 private:
  struct Followed {
    bool has_news = true;
    Event news;
    Mutex asking;
  };

  std::shared_ptr<Followed> start_following(const EndpointPtr& sandbox);
  Task<> keep_collecting(EndpointPtr sandbox, std::shared_ptr<Followed> followed);
  // Gives whether there may be more later.
  Task<bool> fetch(Endpoint& sandbox, Followed& followed);

  SandboxLogs& logs_;
  std::map<const Endpoint*, std::shared_ptr<Followed>> followed_;
  bool is_suspended_ = false;
  std::size_t fetches_ = 0;
  TaskGroup tasks_;
};

}  // namespace envd::bridge
