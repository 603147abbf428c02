// All of a command's output as one sequence of bytes, of which the newest are held, and the positions of its readers. A
// pure data structure: no I/O and no clock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/fields.hpp"

namespace envd::process {

enum class Channel { out, err, terminal };

struct Piece {
  std::uint64_t offset;
  Channel channel;
  std::string_view bytes;  // valid until the next call on the log
};

// Output that is no longer held.
struct Gap {
  std::uint64_t offset;
  std::uint64_t size;
};

// A byte that is held and that some reader has yet to take is never dropped. Readers therefore meet a gap only where
// they attach, and the writer must keep the log bounded by checking wants_more().
class OutputLog {
  struct Block {
    std::uint64_t offset;
    Channel channel;
    std::uint32_t packed_from = 0;  // if not 0, `bytes` is gzipped and this is its original size
    std::string bytes;

    std::uint64_t end() const { return offset + (packed_from ? packed_from : bytes.size()); }
    std::size_t footprint() const {
      return (packed_from ? packed_from : bytes.capacity()) + sizeof(Block) + 4 * sizeof(void*);
    }
    void describe(Fields& f) {
      f.add(1, "offset", offset)
          .number(2, "channel", channel)
          .add(3, "packed_from", packed_from)
          .bytes(4, "bytes", bytes);
    }
  };
  struct Position {
    std::uint64_t offset;
    std::optional<Gap> gap;  // reported before any output
    std::string unpacked;    // the last piece, if it came from a packed block
  };

 public:
  using Reader = std::list<Position>::iterator;
  using Next = std::variant<std::monostate, Gap, Piece>;
  static constexpr std::size_t usual_piece = 64 << 10;  // what a pipe holds
  static constexpr std::size_t largest_piece = 256 << 10;

  // Everything except the readers.
  struct State {
    std::vector<Block> blocks;
    std::uint64_t begin = 0, end = 0, taken = 0;
    void describe(Fields& f) {
      f.add(1, "blocks", blocks).add(2, "begin", begin).add(3, "end", end).add(4, "taken", taken);
    }
  };

  explicit OutputLog(std::size_t window) : window_(window) {}
  State save() const { return {{blocks_.begin(), blocks_.end()}, begin_, end_, taken_}; }
  // The log must be empty.
  void adopt(State state);

  void append(Channel channel, std::string bytes);
  // False while the writer should wait for a reader. When memory is short, that is whenever one is behind.
  bool wants_more(bool memory_is_short) const;
  // Drops the oldest bytes that no reader needs, until the footprint is at most `target`.
  void shrink_to(std::size_t target);

  // The first block from `offset` on that is worth compressing. pack() replaces it with its gzip, if the block is still
  // there and unchanged. Compression is transparent to readers.
  std::optional<Piece> next_to_pack(std::uint64_t offset) const;
  void pack(std::uint64_t offset, std::size_t size, std::string gzipped);

  // `offset` is at most end(). Without one, the reader starts at the first byte that no reader has taken.
  Reader attach(std::optional<std::uint64_t> offset);
  void detach(Reader reader);
  // Nothing if the reader has taken all that there is.
  Next take(Reader reader);
  // Counts what the reader took from `offset` on as not taken, unless another reader has gone further.
  void put_back(Reader reader, std::uint64_t offset);
  bool has_next(Reader reader) const { return reader->gap || lag(reader) > 0; }
  std::uint64_t lag(Reader reader) const { return end_ - reader->offset; }
  // Whether this reader is why the writer waits, while another has taken everything.
  bool holds_back_another(Reader reader, bool memory_is_short) const;

  std::uint64_t begin() const { return begin_; }
  std::uint64_t end() const { return end_; }
  std::size_t window() const { return window_; }
  std::size_t reader_count() const { return readers_.size(); }
  // The memory that the held bytes take, as if none were packed: retention must not depend on how well the output
  // compresses.
  std::size_t footprint() const { return footprint_; }
  // The number of held bytes that no reader needs.
  std::uint64_t spare() const { return slowest() - begin_; }

 private:
  std::uint64_t slowest() const;
  std::uint64_t fastest() const;
  void keep_to_window();
  void drop_first_block();

  std::size_t window_;
  std::list<Block> blocks_;
  std::list<Position> readers_;
  std::uint64_t begin_ = 0;  // may lie inside the first block
  std::uint64_t end_ = 0;
  std::uint64_t taken_ = 0;  // the furthest offset that any reader has taken
  std::size_t footprint_ = 0;
};

}  // namespace envd::process
