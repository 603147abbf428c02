// The bridge's side of rpc/parking.hpp: the connections that carry one guest's traffic, across a snapshot or a pause.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rpc/parking.hpp"

namespace envd::bridge {

class Guest;

class ParkingLot {
 public:
  // Held by a stream that cannot be parked and must shut down cleanly. `park` waits a few seconds for all holds to end.
  class Hold {
   public:
    explicit Hold(ParkingLot& lot) : lot_(lot) { ++lot_.holds_; }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      --lot_.holds_;
      lot_.changed_.notify();
    }

   private:
    ParkingLot& lot_;
  };

  explicit ParkingLot(Guest& guest) : guest_(guest) {}

  // Registers the connection and returns its id, which is assigned on the first call.
  const std::string& enter(Parkable& connection);
  void adopt(Parkable& connection, const Parkable::State& state) { connection.adopt(state, connections_); }
  bool is_parked() const { return is_parked_; }
  Task<> until_parked();
  Task<> until_unparked();

  // If the agent is too old to park connections, or does not respond, they are only suspended on the bridge's side.
  Task<> park(std::string token, Duration limit);
  // Call when the VMM has reset the sockets. Aborts the connections that the agent has not parked.
  void note_reset();
  // Attaches a new socket to each parked connection. Any that cannot be attached is aborted.
  Task<> unpark(std::string token);
  // Aborts the parked connections: each delivers the bytes already drained, and then fails.
  void abandon();

 private:
  struct Entry {
    enum class Kind {
      stopped,  // suspended only on the bridge's side
      unused,   // nothing was sent yet, so any new socket will do
      drained,
    };
    std::shared_ptr<Parkable> connection;
    Kind kind = Kind::stopped;
  };

  Task<> until_released();
  Task<> drain(ConnectionOffsets theirs);
  Task<Result<>> attach(Entry entry, std::string_view token);

  Guest& guest_;
  Parkable::Table connections_;
  std::vector<Entry> parked_;
  bool is_parked_ = false;
  std::size_t holds_ = 0;
  Event changed_;
};

}  // namespace envd::bridge
