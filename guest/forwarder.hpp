#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/stream.hpp"
#include "base/task_group.hpp"
#include "rpc/address.hpp"
#include "rpc/relay.hpp"

namespace envd::guest {

// Makes servers that listen on loopback reachable at the same port of another address. It scans for them each second.
// Past 1,024 ports the rest are left out, and past 4,096 connections clients wait in the kernel's backlog.
class PortForwarder {
 public:
  struct State {
    struct Port {
      int listener = -1;
      Address server;
      void describe(Fields& f) { f.add(1, "listener", listener).add(2, "server", server); }
    };
    struct Connection {
      int caller = -1, callee = -1;
      envd::Relay::State relay;
      void describe(Fields& f) { f.add(1, "caller", caller).add(2, "callee", callee).add(3, "relay", relay); }
    };
    std::vector<Port> ports;
    std::vector<Connection> connections;
    void describe(Fields& f) { f.add(1, "ports", ports).add(2, "connections", connections); }
  };

  // `own_ports` are the agent's, and are never forwarded: they are on loopback so as to be unreachable from outside.
  PortForwarder(std::string address, std::set<std::uint16_t> own_ports, const State& adopted);
  Result<State> save() const;

  bool forwards(std::uint16_t port) const { return forwards_.contains(port); }

 private:
  struct Forward {
    Address server;
    int listener = -1;
    TaskGroup acceptor;
  };

  struct Connection {
    Connection(Fd from, std::unique_ptr<Stream> to, const envd::Relay::State& state)
        : caller(std::move(from)), callee(std::move(to)), relay(state) {}

    Stream caller;
    std::unique_ptr<Stream> callee;
    envd::Relay relay;
  };

  void add_forward(Fd listener, const Address& server);
  Task<> dial_and_relay(Fd socket, Address server);
  Task<> relay(std::unique_ptr<Connection> connection);
  Task<> follow_servers();
  void update(const std::map<std::uint16_t, std::string>& servers);

  std::string address_;
  std::set<std::uint16_t> own_ports_;
  std::set<const Connection*> relaying_;
  TaskGroup connections_;  // these outlive their server's listener
  std::map<std::uint16_t, Forward> forwards_;
  TaskGroup follower_;
};

}  // namespace envd::guest
