#include "launcher/qemu/split_stream.hpp"

#include <algorithm>
#include <string>

#include "base/fd.hpp"
#include "launcher/qemu/command_line.hpp"

namespace envd::launcher::qemu {
namespace {

constexpr std::size_t page_size = 4096;
constexpr std::size_t batch_size = 256 << 10;
constexpr std::size_t longest_record = 8 + 1 + 255 + page_size;

namespace section {
constexpr std::uint64_t start = 0x01, part = 0x02, end = 0x03, configuration = 0x07, footer = 0x7e;
}
// In the low bits of a page's offset.
namespace flag {
constexpr std::uint64_t zero = 0x02, sizes = 0x04, page = 0x08, end = 0x10, same_block = 0x20;
}

// Its parsing functions give false at anything unexpected, the end of the stream included.
class Splitter {
 public:
  Splitter(int source, int rest, int ram, std::uint64_t ram_size)
      : source_(source), rest_(rest), ram_(ram), ram_size_(ram_size) {}

  Result<> run() {
    if (preamble()) {
      while (ram_section()) continue;
    }
    do {
      next_ = input_.size();
    } while (begin_record());
    flush_pages();
    return outcome_;
  }

 private:
  // Makes sure that a whole record is in the buffer, if the stream has one.
  bool begin_record() {
    if (input_.size() - next_ >= longest_record) return bool(outcome_);
    flush_kept(next_);
    input_.erase(0, next_);
    kept_from_ = next_ = 0;
    while (outcome_ && input_.size() < longest_record) {
      const std::size_t held = input_.size();
      input_.resize(held + batch_size);
      const ssize_t got = ::read(source_, &input_[held], batch_size);
      if (got < 0) outcome_ = os_error(errno == EAGAIN ? ETIMEDOUT : errno, "read");
      input_.resize(held + std::max<ssize_t>(got, 0));
      if (got == 0) break;
    }
    return outcome_ && !input_.empty();
  }

  std::string_view bytes(std::size_t count) {
    const std::string_view taken = std::string_view(input_).substr(next_, count);
    next_ += taken.size();
    return taken;
  }

  std::uint64_t number(std::size_t width) {
    std::uint64_t value = 0;
    for (const char byte : bytes(width)) value = value << 8 | static_cast<unsigned char>(byte);
    return value;
  }

  std::string_view name() { return bytes(number(1)); }

  bool preamble() {
    if (!begin_record() || bytes(4) != "QEVM" || number(4) != 3 || number(1) != section::configuration) return false;
    bytes(number(4));  // the machine's type
    if (number(1) != section::start) return false;
    section_id_ = number(4);
    if (name() != "ram" || number(4) != 0 || number(4) != 4) return false;  // its instance and version

    const std::uint64_t header = number(8);
    if (header % page_size != flag::sizes) return false;
    for (std::uint64_t listed = 0; listed < header - flag::sizes;) {
      if (!begin_record() || name().empty()) return false;
      listed += number(8);
    }
    return pages();
  }

  bool ram_section() {
    if (!begin_record()) return false;
    const std::uint64_t type = number(1);
    return (type == section::part || type == section::end) && number(4) == section_id_ && pages();
  }

  bool pages() {
    while (begin_record()) {
      const std::size_t start = next_;
      const std::uint64_t header = number(8);
      const std::uint64_t offset = header / page_size * page_size;
      const std::uint64_t kind = header % page_size & ~flag::same_block;
      if (kind == flag::end) return number(1) == section::footer && number(4) == section_id_;
      if (kind != flag::zero && kind != flag::page) return false;

      // A record that names its block stays in the stream, since later ones rely on that name.
      const bool names_block = (header & flag::same_block) == 0;
      if (names_block) in_main_memory_ = name() == ram_block;
      const std::string_view data = bytes(kind == flag::page ? page_size : 1);
      if (kind == flag::page ? data.size() != page_size : data != std::string_view("\0", 1)) return false;
      // A repeated page also stays in the stream, which is loaded over the file and so takes precedence.
      if (!in_main_memory_ || offset < unseen_from_ || offset >= ram_size_) continue;
      unseen_from_ = offset + page_size;
      if (names_block) continue;
      flush_kept(start);
      kept_from_ = next_;
      if (kind == flag::page) add_page(offset, data);
    }
    return false;
  }

  void flush_kept(std::size_t until) {
    if (outcome_ && until > kept_from_)
      outcome_ = write_all(rest_, std::string_view(input_).substr(kept_from_, until - kept_from_));
    kept_from_ = until;
  }

  void add_page(std::uint64_t offset, std::string_view data) {
    if (offset != run_offset_ + run_.size() || run_.size() >= batch_size) flush_pages();
    if (run_.empty()) run_offset_ = offset;
    run_ += data;
  }

  void flush_pages() {
    ::lseek(ram_, static_cast<off_t>(run_offset_), SEEK_SET);
    if (outcome_) outcome_ = write_all(ram_, run_);
    run_.clear();
  }

  int source_;
  int rest_;
  int ram_;
  std::uint64_t ram_size_;
  Result<> outcome_;

  std::string input_;
  std::size_t next_ = 0;
  std::size_t kept_from_ = 0;  // what lies between here and `next_` is yet to be written to `rest_`
  std::uint64_t section_id_ = 0;
  bool in_main_memory_ = false;
  std::uint64_t unseen_from_ = 0;
  std::string run_;  // adjacent pages that are yet to be written
  std::uint64_t run_offset_ = 0;
};

}  // namespace

Result<> split_stream(int source, int rest, int ram, std::uint64_t ram_size) {
  return Splitter(source, rest, ram, ram_size).run();
}

}  // namespace envd::launcher::qemu
