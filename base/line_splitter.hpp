#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace envd {

// Cuts a stream into lines as its pieces arrive.
class LineSplitter {
 public:
  // Takes the next whole line, without its newline, off `piece`. If there is none, the rest is held for the next piece.
  std::optional<std::string> next(std::string_view& piece) {
    const std::size_t end = piece.find('\n');
    held_ += piece.substr(0, end);
    piece.remove_prefix(end == std::string_view::npos ? piece.size() : end + 1);
    return end == std::string_view::npos ? std::nullopt : std::optional(std::exchange(held_, {}));
  }

  // The size of the unfinished line, for the caller to bound.
  std::size_t held() const { return held_.size(); }

 private:
  std::string held_;
};

}  // namespace envd
