#include <catch2/catch.hpp>

#include "cli/session/detach_key.hpp"
#include "cli/session/screen_filter.hpp"

namespace envd::cli {
namespace {

std::string undo_after(std::string_view output) {
  ScreenFilter filter;
  filter.feed(output, false);
  return filter.undo();
}

constexpr std::string_view chatty = "a\x1b[6n\x1b[1;31mb\x1b[>c\x1b]11;?\x07\x1bP+q54\x1b\\é\a\x1b[?2026$p\x1b(Bc";

}  // namespace

TEST_CASE("live output passes unchanged and a replay asks nothing, wherever it is split") {
  for (std::size_t at = 0; at <= chatty.size(); ++at) {
    for (const bool is_replay : {false, true}) {
      ScreenFilter filter;
      std::string shown = filter.feed(chatty.substr(0, at), is_replay);
      shown += filter.feed(chatty.substr(at), is_replay);
      CHECK(shown == (is_replay ? "a\x1b[1;31mbé\x1b(Bc" : chatty));
    }
  }
}

TEST_CASE("a sequence that straddles the end of a replay is kept or dropped whole") {
  ScreenFilter filter;
  CHECK(filter.feed("\x1b[3", true).empty());
  CHECK(filter.feed("1mx", false) == "\x1b[31mx");
  CHECK(filter.feed("\x1b]0;ti", true).empty());
  CHECK(filter.feed("tle\x1b\\\x1b[6n", false) == "\x1b[6n");
}

TEST_CASE("a string with no end does not hide the rest of a replay") {
  CHECK(ScreenFilter().feed("\x1b]junk\nnext", true) == "next");
}

TEST_CASE("only the modes that are still set are undone") {
  CHECK(undo_after("plain\r\n\x1b[?1049h\x1b[?25l\x1b[1m\x1b[0m\x1b[?25h\x1b[?1049l").empty());
  CHECK(undo_after("\x1b[?1049h") == "\x1b[?1049l");
  CHECK(undo_after("\x1b[?1002;1006h\x1b[?25l") == "\x1b[?1002l\x1b[?1006l\x1b[?25h");
  CHECK(undo_after("\x1b=\x1b[>4;2m") == "\x1b>\x1b[>4;m");
  CHECK(undo_after("\x1b]0;cut short") == "\x18");
}

TEST_CASE("the detach key is found however the terminal spells it") {
  const DetachKey usual;
  CHECK(usual.find_in("ab\x1d") == 2);
  CHECK(usual.find_in("\x1b[27;5;93~") == 0);
  CHECK(usual.find_in("a\x1b[93;5u") == 1);
  CHECK(usual.find_in("]\x1b[A") == std::string::npos);
  CHECK(DetachKey::parse(" Ctrl+Q")->find_in("\x1d\x11") == 1);
  CHECK(DetachKey::parse("none")->find_in(std::string_view("\0\x1d", 2)) == std::string::npos);
  for (const char* bad : {"", "q", "ctrl-", "ctrl-[", "ctrl-1", "ctrl-pq"}) CHECK(!DetachKey::parse(bad));
}

}  // namespace envd::cli
