// Connections that outlive their sockets. A snapshot resets every vsock connection and loses what was in flight, so
// the bridge and the agent first park theirs:
//
//   1. Each side stops writing, and tells the other how many bytes it has written.
//   2. Each reads up to that offset into a backlog. Nothing is in flight now, and the sockets may die.
//   3. After the snapshot the bridge dials again, and both sides attach the new socket to the old connection.
//
// No byte is sent twice, nothing is held for a replay, and the protocols above see only a short pause.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/budget.hpp"
#include "base/fields.hpp"
#include "base/stream.hpp"

namespace envd {

// A request may send this header to assign the id that identifies its connection for parking.
inline constexpr std::string_view connection_header = "X-Envd-Connection";
inline constexpr std::string_view attach_protocol = "envd-connection";

struct ConnectionOffset {
  std::string id;
  std::int64_t written = 0;
  void describe(Fields& f) { f.add(1, "id", id).add(2, "written", written); }
};

// The request and the response of POST /connections/park.
struct ConnectionOffsets {
  std::vector<ConnectionOffset> connections;
  void describe(Fields& f) { f.add(1, "connections", connections); }
};

struct SavedStream;

// The state shared by a ParkableStream and the code that parks it, so that either may be destroyed first.
class Parkable : public std::enable_shared_from_this<Parkable> {
 public:
  // By id. Each connection removes itself when destroyed, so the table must outlive them.
  using Table = std::map<std::string, Parkable*, std::less<>>;

  struct State {
    std::string id;
    std::uint64_t written = 0, read = 0;
    bool is_shut_down = false;
    std::string backlog;
    void describe(Fields& f) {
      f.bytes(1, "id", id).add(2, "written", written).add(3, "read", read).add(4, "is_shut_down", is_shut_down);
      f.bytes(5, "backlog", backlog);
    }
  };

  explicit Parkable(Fd socket) : socket_(std::move(socket)) {}
  Parkable(const Parkable&) = delete;
  Parkable& operator=(const Parkable&) = delete;
  ~Parkable();

  // Registers the connection under `id`. Does nothing if it has an id already, or another connection has this one.
  void enter(Table& table, std::string_view id);
  const std::string& id() const { return id_; }
  bool is_parked() const { return phase_ != Phase::open; }

  // From now on the stream's writes block, and reads return only the backlog.
  void park();
  // The bytes written on a parked connection. Waits for any write in progress on the pool, so the count is final.
  Task<std::uint64_t> written();
  // Reads into the backlog up to the peer's `written`, and stops using the socket.
  Task<Result<>> drain(std::uint64_t peer_written);
  std::uint64_t bytes_read() const { return read_; }

  // Each of these ends the parking. `input` has been read from the new socket already.
  void attach(Fd socket, std::string_view input = {});
  // Resumes on the old socket, if it was not drained.
  void unpark();
  // The stream returns the backlog, and then fails with ECONNRESET.
  void abandon();

  // Returns the socket and state for another process, and continues on `replacement`.
  std::pair<Fd, State> detach(Fd replacement);

  // In saved_stream.cpp.
  Result<SavedStream> save() const;
  void adopt(const State& state, Table& table);

 private:
  friend class ParkableStream;
  enum class Phase { open, parked, abandoned };

  Transfer stalled() const { return {0, phase_ == Phase::abandoned ? ECONNRESET : EAGAIN}; }
  Event::Wait wait();

  Stream socket_;
  Fd drained_socket_;  // kept open, since a VMM may drop what the peer has yet to read from a closed one
  Phase phase_ = Phase::open;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  bool is_writing_directly_ = false;
  bool is_shut_down_ = false;
  std::string backlog_;
  std::size_t backlog_taken_ = 0;
  Charge charge_;
  Event changed_;
  Table* table_ = nullptr;
  std::string id_;
};

class ParkableStream final : public Stream {
 public:
  explicit ParkableStream(Fd socket) : Stream(Fd()), shared_(std::make_shared<Parkable>(std::move(socket))) {}

  Parkable& parkable() const { return *shared_; }

  Transfer try_read(std::span<char> into) override;
  Transfer try_write(std::span<const std::string_view> pieces) override;
  Transfer try_read_into_pipe(int pipe, std::size_t most) override;
  Transfer try_write_from_pipe(int pipe, std::size_t count) override;
  Task<Result<std::uint64_t>> write_directly(DirectWrite job) override;
  Event::Wait readable() override;
  Event::Wait writable() override;
  void shutdown_write() override;
  int fd() const override;
  bool is_parked() const override { return shared_->is_parked(); }

 private:
  std::string_view backlog() const;
  Transfer took_from_backlog(std::size_t count);

  std::shared_ptr<Parkable> shared_;
};

}  // namespace envd
