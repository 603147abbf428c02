#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "bridge/guest/guest.hpp"
#include "bridge/guest/mount_setup.hpp"
#include "bridge/guest/ports.hpp"
#include "bridge/teams/team.hpp"

namespace envd::bridge {

// What a sandbox may reach.
struct NetworkRules {
  std::string policy;  // in egress's saved form; empty for none
  bool need_enforcing = false;

  bool operator==(const NetworkRules&) const = default;
  void describe(Fields& f) { f.sparse("networkPolicy", policy).sparse("hasNetworkRules", need_enforcing); }
};

// Who may reach a sandbox, how they appear to it, and what it may reach.
struct Access {
  std::string access_token;
  std::string traffic_token;
  bool public_traffic = false;
  std::string masked_host;  // the Host that guest ports see; ${PORT} expands
  Ports https_ports;        // ports whose servers use TLS
  bool auto_resume = false;
  NetworkRules network;
  Mounts mounts;

  bool operator==(const Access&) const = default;
};

// The part of a sandbox that the proxy needs. The lifecycle code writes it; the proxy reads it and counts requests.
class Endpoint {
 public:
  enum class Caller {
    authenticated,
    visitor,  // an unauthenticated client of a public port, whose requests reset the idle timeout
    unauthenticated,
  };

  // Counts one open request until destroyed. An unauthenticated one does not reset the idle timeout.
  class OpenRequest {
   public:
    OpenRequest(Endpoint& endpoint, Caller caller);
    OpenRequest(const OpenRequest&) = delete;
    OpenRequest& operator=(const OpenRequest&) = delete;
    ~OpenRequest();

   private:
    Endpoint& endpoint_;
    Caller caller_;
  };

  explicit Endpoint(std::string id) : id_(std::move(id)) {}

  const std::string& id() const { return id_; }
  const Access& access() const { return access_; }
  void set_access(Access access);
  Task<> until_private();
  // Ends when the access or the guest may have changed.
  Task<> until_changed() { return changed_.next(); }

  // Null unless the sandbox is running. A resume or a restore creates a new Guest.
  const std::shared_ptr<Guest>& guest() const { return guest_; }
  // Aborts every open request to the previous guest.
  void replace_guest(std::shared_ptr<Guest> guest);

  std::size_t open_requests() const { return open_; }
  // A quarter of `limit` is kept for authenticated callers, so that others cannot lock the owner out.
  bool has_room(Caller caller, std::size_t limit) const;
  TimePoint last_used() const { return open_uses_ > 0 ? Clock::now() : last_used_; }
  void note_use() { last_used_ = Clock::now(); }

  std::string team{operator_team};
  // State for fetching the agent's command journal into the sandbox's log.
  bool may_have_run_commands = false;
  TimePoint commands_fetched_at;
  std::string journal_receipt;

 private:
  std::string id_;
  Access access_;
  Event changed_;
  std::shared_ptr<Guest> guest_;
  TimePoint last_used_ = Clock::now();
  std::size_t open_ = 0;
  std::size_t open_without_token_ = 0;
  std::size_t open_uses_ = 0;
};

using EndpointPtr = std::shared_ptr<Endpoint>;

}  // namespace envd::bridge
