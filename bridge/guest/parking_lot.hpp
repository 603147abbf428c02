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
  // For a stream that must be ended in good order instead. Parking waits a few seconds for all of these to go.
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

  // Gives the connection's id, which it gets on the first call.
  const std::string& enter(Parkable& connection);
  void adopt(Parkable& connection, const Parkable::State& state) { connection.adopt(state, connections_); }
  bool is_parked() const { return is_parked_; }
  Task<> until_parked();
  Task<> until_unparked();

  // The connections of an agent that is too old for this, or silent, only stand still.
  Task<> park(std::string token, Duration limit);
  // The sockets have died, and with them the connections that the agent has not parked.
  void note_reset();
  // Attaches new sockets. What cannot be attached is cut.
  Task<> unpark(std::string token);
  // Each gives what it has drained, and then fails.
  void abandon();

 private:
  struct Entry {
    enum class Kind {
      stopped,  // on our side alone
      unused,   // the agent knows nothing of it, so any socket will do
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
