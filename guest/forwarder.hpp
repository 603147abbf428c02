#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "base/stream.hpp"
#include "base/task_group.hpp"
#include "rpc/address.hpp"

namespace envd::guest {

// Makes servers that listen on loopback reachable at the same port of another address. It looks for them each second.
// Past 1,024 ports the rest are left out, and past 4,096 connections callers wait in the kernel's backlog.
class PortForwarder {
 public:
  // `own_ports` are the agent's, which are on loopback to be out of reach.
  PortForwarder(std::string address, std::set<std::uint16_t> own_ports);

  bool forwards(std::uint16_t port) const { return forwards_.contains(port); }

 private:
  struct Forward {
    Address server;
    TaskGroup acceptor;
  };

  Task<> follow_servers();
  void update(const std::map<std::uint16_t, std::string>& servers);

  std::string address_;
  std::set<std::uint16_t> own_ports_;
  TaskGroup connections_;  // these outlive their server's listener
  std::map<std::uint16_t, Forward> forwards_;
  TaskGroup follower_;
};

}  // namespace envd::guest
