#include "code/run.hpp"

#include <catch2/catch.hpp>

#include "base/utf8.hpp"

namespace envd::code {

TEST_CASE("a line written in pieces is given out whole") {
  LineJoiner joiner;
  CHECK(joiner.add("one").empty());
  CHECK(joiner.add("\ntwo\nthr") == "one\ntwo\n");
  CHECK(joiner.holds_text());
  CHECK(joiner.take_text() == "thr");
  CHECK_FALSE(joiner.holds_text());
}

TEST_CASE("no character is split, wherever the text is") {
  const std::string text = "aé\n€😀\n😀";
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    LineJoiner joiner;
    std::string first = joiner.add(text.substr(0, cut));
    first += joiner.take_text();
    CHECK(is_utf8(first));
    CHECK_FALSE(joiner.holds_text());
    first += joiner.add(text.substr(cut));
    CHECK(first + joiner.take_all() == text);
  }
}

TEST_CASE("a line with no end is not held without bound") {
  LineJoiner joiner;
  CHECK(joiner.add(std::string(1 << 20, 'x')).size() == 1 << 20);
}

}  // namespace envd::code
