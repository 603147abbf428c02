#include "rpc/saved_stream.hpp"

#include "base/handover.hpp"

namespace envd {

Result<SavedStream> save_stream(const Stream& stream) {
  if (const auto* tunnel = dynamic_cast<const TunnelStream*>(&stream)) {
    TRY_LET(saved, save_stream(tunnel->inner()));
    TRY_LET(frames, tunnel->save());
    saved.tunnel = std::move(frames);
    return std::move(saved);
  }
  if (const auto* resumed = dynamic_cast<const ResumedStream*>(&stream)) {
    TRY_LET(saved, save_stream(resumed->inner()));
    saved.early.insert(0, resumed->early());
    return std::move(saved);
  }
  if (const auto* parkable = dynamic_cast<const ParkableStream*>(&stream)) return parkable->parkable().save();
  return SavedStream{handover::keep(stream.fd())};
}

std::unique_ptr<Stream> adopt_stream(const SavedStream& saved, Parkable::Table& table) {
  std::unique_ptr<Stream> stream;
  if (saved.parkable) {
    auto parkable = std::make_unique<ParkableStream>(handover::take(saved.fd));
    parkable->parkable().adopt(*saved.parkable, table);
    stream = std::move(parkable);
  } else {
    stream = std::make_unique<Stream>(handover::take(saved.fd));
  }
  if (!saved.early.empty()) stream = std::make_unique<ResumedStream>(std::move(stream), saved.early);
  if (saved.tunnel) stream = std::make_unique<TunnelStream>(std::move(stream), *saved.tunnel);
  return stream;
}

Result<SavedStream> Parkable::save() const {
  if (is_parked()) return handover::busy("a connection is parked for a snapshot");
  if (is_writing_directly_) return handover::busy("a file is being sent");
  return SavedStream{handover::keep(socket_.fd()),
                     State{id_, written_, read_, is_shut_down_, backlog_.substr(backlog_taken_)}};
}

void Parkable::adopt(const State& state, Table& table) {
  if (!state.id.empty()) enter(table, state.id);
  written_ = state.written;
  read_ = state.read;
  is_shut_down_ = state.is_shut_down;
  backlog_ = state.backlog;
  charge_.force(backlog_.size());
}

Result<TunnelStream::State> TunnelStream::save() const {
  if (ending_.size() > 0) return handover::busy("a tunnel is ending");
  return State{.header_in = {header_in_.data(), header_in_size_},
               .payload_to_read = payload_to_read_,
               .peer_ended = peer_ended_,
               .header_out = {header_out_.end() - header_to_write_, header_to_write_},
               .payload_to_write = payload_to_write_,
               .ended = ended_};
}

TunnelStream::TunnelStream(std::unique_ptr<Stream> inner, const State& state)
    : LayeredStream(std::move(inner)),
      header_in_size_(state.header_in.copy(header_in_.data(), header_in_.size())),
      payload_to_read_(state.payload_to_read),
      peer_ended_(state.peer_ended),
      header_to_write_(std::min(state.header_out.size(), header_out_.size())),
      payload_to_write_(state.payload_to_write),
      ended_(state.ended) {
  state.header_out.copy(header_out_.end() - header_to_write_, header_to_write_);
}

}  // namespace envd
