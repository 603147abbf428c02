#include "process/output_log.hpp"

#include <algorithm>
#include <utility>

#include "base/gzip.hpp"

namespace envd::process {
namespace {

// Small writes to one channel share a block up to this size.
constexpr std::size_t shared_block = 16 << 10;
constexpr std::size_t smallest_to_pack = 2 << 10;
// Bytes that alternate between channels cost a block each, so the window is bounded in memory too.
std::size_t max_footprint(std::size_t window) { return 2 * window + OutputLog::largest_piece; }

}  // namespace

void OutputLog::append(Channel channel, std::string bytes) {
  if (bytes.empty()) return;
  const std::uint64_t offset = std::exchange(end_, end_ + bytes.size());
  if (!blocks_.empty() && blocks_.back().channel == channel && !blocks_.back().packed_from &&
      blocks_.back().bytes.size() + bytes.size() <= shared_block) {
    footprint_ -= blocks_.back().footprint();
    blocks_.back().bytes += bytes;
  } else {
    bytes.shrink_to_fit();
    blocks_.push_back({.offset = offset, .channel = channel, .bytes = std::move(bytes)});
  }
  footprint_ += blocks_.back().footprint();
  keep_to_window();
}

void OutputLog::adopt(State state) {
  begin_ = state.begin;
  end_ = state.end;
  taken_ = state.taken;
  for (Block& block : state.blocks) footprint_ += blocks_.emplace_back(std::move(block)).footprint();
}

void OutputLog::keep_to_window() {
  if (end_ > window_) begin_ = std::max(begin_, std::min(end_ - window_, slowest()));
  while (!blocks_.empty() && blocks_.front().end() <= begin_) drop_first_block();
  shrink_to(max_footprint(window_));
}

void OutputLog::shrink_to(std::size_t target) {
  const std::uint64_t needed = slowest();
  while (footprint_ > target && blocks_.front().end() <= needed) drop_first_block();
}

void OutputLog::drop_first_block() {
  begin_ = std::max(begin_, blocks_.front().end());
  footprint_ -= blocks_.front().footprint();
  blocks_.pop_front();
}

std::optional<Piece> OutputLog::next_to_pack(std::uint64_t offset) const {
  for (const Block& block : blocks_) {
    if (block.offset >= offset && !block.packed_from && block.bytes.size() >= smallest_to_pack) {
      return Piece{block.offset, block.channel, block.bytes};
    }
  }
  return std::nullopt;
}

void OutputLog::pack(std::uint64_t offset, std::size_t size, std::string gzipped) {
  const auto block =
      std::find_if(blocks_.begin(), blocks_.end(), [&](const Block& one) { return one.offset == offset; });
  if (block == blocks_.end() || block->end() != offset + size || gzipped.size() >= size) return;
  footprint_ -= block->footprint();
  gzipped.shrink_to_fit();
  block->bytes.swap(gzipped);
  block->packed_from = size;
  footprint_ += block->footprint();
}

std::uint64_t OutputLog::slowest() const {
  std::uint64_t offset = end_;
  for (const Position& reader : readers_) offset = std::min(offset, reader.offset);
  return offset;
}

std::uint64_t OutputLog::fastest() const {
  std::uint64_t offset = 0;
  for (const Position& reader : readers_) offset = std::max(offset, reader.offset);
  return offset;
}

bool OutputLog::wants_more(bool memory_is_short) const {
  const std::uint64_t max_lag = end_ - slowest();
  if (max_lag == 0) return true;
  if (memory_is_short || max_lag >= window_ || footprint_ > max_footprint(window_)) return false;
  // Reading further ahead of the fastest reader would only move bytes from the pipe into our memory.
  return end_ - fastest() < usual_piece;
}

bool OutputLog::holds_back_another(Reader reader, bool memory_is_short) const {
  return !wants_more(memory_is_short) && reader->offset == slowest() && fastest() == end_;
}

OutputLog::Reader OutputLog::attach(std::optional<std::uint64_t> offset) {
  const std::uint64_t wanted = offset.value_or(taken_);
  Position position{.offset = std::max(wanted, begin_)};
  if (wanted < begin_) position.gap = Gap{wanted, begin_ - wanted};
  return readers_.insert(readers_.end(), position);
}

void OutputLog::detach(Reader reader) {
  readers_.erase(reader);
  keep_to_window();
}

void OutputLog::put_back(Reader reader, std::uint64_t offset) {
  if (taken_ == reader->offset) taken_ = offset;
}

OutputLog::Next OutputLog::take(Reader reader) {
  if (reader->gap) return *std::exchange(reader->gap, std::nullopt);
  if (reader->offset == end_) return {};
  // From the back, since most readers are near the end.
  const auto block = std::find_if(blocks_.rbegin(), blocks_.rend(),
                                  [&](const Block& candidate) { return candidate.offset <= reader->offset; });
  if (block->packed_from) reader->unpacked = std::move(*gunzip(block->bytes, block->packed_from));
  const std::string_view bytes = block->packed_from ? reader->unpacked : block->bytes;
  const Piece piece{reader->offset, block->channel, bytes.substr(reader->offset - block->offset, largest_piece)};
  reader->offset += piece.bytes.size();
  taken_ = std::max(taken_, reader->offset);
  return piece;
}

}  // namespace envd::process
