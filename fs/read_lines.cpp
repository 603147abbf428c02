#include "fs/read_lines.hpp"

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "fs/resolve.hpp"

namespace envd::fs {
namespace {

// Takes a file in pieces, each of which lies within one line.
class Selection {
 public:
  explicit Selection(LineRange range) : range_(range) {}

  void add(std::string_view piece, std::int64_t offset) {
    const bool starts_line = std::exchange(is_at_line_start_, piece.ends_with('\n'));
    lines_.total += starts_line;
    if (is_full_ || lines_.total < range_.first) return;
    if (starts_line) {
      is_full_ = lines_.count == range_.max_lines;
      if (is_full_) return;
      ++lines_.count;
      line_start_ = lines_.text.size();
      line_offset_ = offset;
    }
    lines_.text += piece;
    if (lines_.text.size() > range_.max_bytes) overflow();
  }

  Lines finish(std::string path) && {
    lines_.path = std::move(path);
    lines_.text.resize(drop_carriage_returns(lines_.text).size());
    return std::move(lines_);
  }

 private:
  void overflow() {
    is_full_ = true;
    if (lines_.count > 1) {
      --lines_.count;
      lines_.text.resize(line_start_);
      return;
    }
    lines_.text.resize(range_.max_bytes);
    lines_.text.resize(range_.max_bytes - incomplete_utf8_tail(lines_.text));
    lines_.cut_offset = line_offset_ + std::ssize(lines_.text);
  }

  LineRange range_;
  Lines lines_;
  bool is_at_line_start_ = true;
  bool is_full_ = false;
  std::size_t line_start_ = 0;    // offset of the last line in the text
  std::int64_t line_offset_ = 0;  // offset of the last line in the file
};

}  // namespace

Result<Lines> read_lines(const Caller& caller, std::string_view path, LineRange range, const Cancelled& cancelled) {
  TRY_LET(full, caller.expand(path));
  TRY_LET(place, resolve(caller, full));
  TRY_LET(file, TextFile::open(place));
  Selection selection(range);
  Buffer buffer(64 << 10);
  for (std::int64_t end = 0; !cancelled;) {
    TRY_LET(got, file.read(buffer.space()));
    if (got == 0) return std::move(selection).finish(std::move(full));
    std::string_view rest = end == 0 ? strip_bom(buffer.first(got)) : buffer.first(got);
    end += static_cast<std::int64_t>(got);
    while (!rest.empty()) {
      const std::size_t size = std::min(rest.find('\n'), rest.size() - 1) + 1;
      selection.add(rest.substr(0, size), end - std::ssize(rest));
      rest.remove_prefix(size);
    }
  }
  return fail(Code::canceled, "the read was cancelled");
}

}  // namespace envd::fs
