#include "rpc/parking.hpp"

#include <algorithm>

#include "base/buffer.hpp"

namespace envd {
namespace {

Transfer counted(Transfer moved, std::uint64_t& total) {
  total += moved.bytes;
  return moved;
}

}  // namespace

Parkable::~Parkable() {
  if (table_) table_->erase(id_);
}

void Parkable::enter(Table& table, std::string_view id) {
  if (table_ || !table.emplace(id, this).second) return;
  table_ = &table;
  id_ = id;
}

void Parkable::park() {
  if (phase_ == Phase::open) phase_ = Phase::parked;
}

Task<std::uint64_t> Parkable::written() {
  while (is_writing_directly_) co_await changed_.wait();
  co_return written_;
}

Task<Result<>> Parkable::drain(std::uint64_t peer_written) {
  while (phase_ == Phase::parked && read_ < peer_written && !drained_socket_) {
    Buffer buffer(std::min<std::uint64_t>(peer_written - read_, 64 << 10));
    CO_TRY(charge_.resize(backlog_.size() + buffer.size(), "a parked connection"));
    const Transfer got = counted(socket_.try_read(buffer.space()), read_);
    backlog_ += buffer.first(got.bytes);
    changed_.notify();
    if (got.would_block()) {
      co_await socket_.readable();
    } else if (got.bytes == 0) {
      break;
    }
  }
  if (phase_ != Phase::parked || read_ != peer_written) co_return os_error(ECONNRESET, "drain");
  if (!drained_socket_) drained_socket_ = socket_.exchange(Fd());
  co_return {};
}

void Parkable::attach(Fd socket, std::string_view input) {
  if (phase_ != Phase::parked) return;
  socket_.exchange(std::move(socket));
  drained_socket_ = Fd();
  backlog_ += input;
  read_ += input.size();
  unpark();
}

void Parkable::unpark() {
  if (phase_ != Phase::parked) return;
  phase_ = drained_socket_ ? Phase::abandoned : Phase::open;
  if (is_shut_down_) socket_.shutdown_write();
  changed_.notify();
}

void Parkable::abandon() {
  phase_ = Phase::abandoned;
  socket_.exchange(Fd());
  drained_socket_ = Fd();
  changed_.notify();
}

std::pair<Fd, Parkable::State> Parkable::detach(Fd replacement) {
  State state{id_, written_, read_, is_shut_down_,
              std::exchange(backlog_, {}).substr(std::exchange(backlog_taken_, 0))};
  Fd socket = socket_.exchange(std::move(replacement));
  if (is_shut_down_) socket_.shutdown_write();
  return {std::move(socket), std::move(state)};
}

// A caller may wait before it tries to read or write, so wake it at once if the attempt would not block.
Event::Wait Parkable::wait() { return phase_ == Phase::parked ? changed_.wait() : next_turn(); }

std::string_view ParkableStream::backlog() const {
  return std::string_view(shared_->backlog_).substr(shared_->backlog_taken_);
}

Transfer ParkableStream::took_from_backlog(std::size_t count) {
  shared_->backlog_taken_ += count;
  if (backlog().empty()) {
    std::string().swap(shared_->backlog_);
    shared_->backlog_taken_ = 0;
    shared_->charge_.force(0);
  }
  return {count, 0};
}

Transfer ParkableStream::try_read(std::span<char> into) {
  if (!backlog().empty()) return took_from_backlog(backlog().copy(into.data(), into.size()));
  return is_parked() ? shared_->stalled() : counted(shared_->socket_.try_read(into), shared_->read_);
}

Transfer ParkableStream::try_read_into_pipe(int pipe, std::size_t most) {
  if (!backlog().empty()) {
    const ssize_t moved = ::write(pipe, backlog().data(), std::min(most, backlog().size()));
    return moved < 0 ? Transfer{0, errno} : took_from_backlog(moved);
  }
  return is_parked() ? shared_->stalled() : counted(shared_->socket_.try_read_into_pipe(pipe, most), shared_->read_);
}

Transfer ParkableStream::try_write(std::span<const std::string_view> pieces) {
  return is_parked() ? shared_->stalled() : counted(shared_->socket_.try_write(pieces), shared_->written_);
}

Transfer ParkableStream::try_write_from_pipe(int pipe, std::size_t count) {
  if (is_parked()) return shared_->stalled();
  return counted(shared_->socket_.try_write_from_pipe(pipe, count), shared_->written_);
}

Task<Result<std::uint64_t>> ParkableStream::write_directly(DirectWrite job) {
  while (shared_->phase_ == Parkable::Phase::parked) co_await shared_->changed_.wait();
  const struct UnderWay {
    Parkable& connection;
    ~UnderWay() {
      connection.is_writing_directly_ = false;
      connection.changed_.notify();
    }
  } under_way{*shared_};
  shared_->is_writing_directly_ = true;
  CO_TRY_LET(count, co_await shared_->socket_.write_directly(std::move(job)));
  shared_->written_ += count;
  co_return count;
}

Event::Wait ParkableStream::readable() {
  if (!backlog().empty()) return next_turn();
  return is_parked() ? shared_->wait() : shared_->socket_.readable();
}

Event::Wait ParkableStream::writable() { return is_parked() ? shared_->wait() : shared_->socket_.writable(); }

void ParkableStream::shutdown_write() {
  shared_->is_shut_down_ = true;
  if (!is_parked()) shared_->socket_.shutdown_write();
}

// Returns -1 while parked or while there is a backlog, which queries such as FIONREAD would not count.
int ParkableStream::fd() const { return is_parked() || !backlog().empty() ? -1 : shared_->socket_.fd(); }

}  // namespace envd
