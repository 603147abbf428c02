#include "cli/listing.hpp"

#include <catch2/catch.hpp>

namespace envd::cli {

TEST_CASE("columns line up by characters, and lines end without padding") {
  CHECK(format_table({{"7", "é", "x"}, {"100", "a\n", "yy"}}, "r") == "  7  é    x\n100  a\\n  yy\n");
}

TEST_CASE("sizes and ages are rounded for people") {
  CHECK(format_size(1023) == "1023 B");
  CHECK(format_size(1536) == "1.5 KiB");
  CHECK(format_size((1 << 20) - 1) == "1.0 MiB");
  CHECK(format_size(INT64_MAX) == "8.0 EiB");
  CHECK(format_age(59s) == "59s");
  CHECK(format_age(307s) == "5m07s");
  CHECK(format_age(52h) == "2d04h");
}

TEST_CASE("words are quoted only where a shell needs it") {
  CHECK(shell_quote("--name=a/b.c") == "--name=a/b.c");
  CHECK(shell_quote("") == "''");
  CHECK(shell_quote("it's $x") == R"('it'\''s $x')");
}

}  // namespace envd::cli
