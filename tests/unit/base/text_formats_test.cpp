#include <catch2/catch.hpp>

#include "base/accounts.hpp"
#include "base/flags.hpp"
#include "base/json_writer.hpp"
#include "base/secret.hpp"
#include "base/time.hpp"
#include "base/utf8.hpp"

using namespace envd;

TEST_CASE("UTF-8 is repaired, and shown safely") {
  CHECK(is_utf8("雪😀"));
  for (const char* bad : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x82", "\x80"})
    CHECK_FALSE(is_utf8(bad));
  CHECK(to_valid_utf8("caf\xE9!") == "caf\uFFFD!");
  CHECK(incomplete_utf8_tail("a\xE2\x82") == 2);
  CHECK(incomplete_utf8_tail("a€") == 0);
  CHECK(printable("a\n\x1b[2J\xC2\x9B雪\xFF") == R"(a\n\x1b[2J\xc2\x9b雪\xff)");
}

TEST_CASE("the JSON writer escapes what it must") {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("s", "\"\\\n\x01é\xFF").member("n", -3).member("b", true).member("r", 0.5);
  json.key("a").begin_array().base64("hi").begin_object().end_object().end_array().end_object();
  CHECK(text == R"({"s":"\"\\\n\u0001é\ufffd","n":-3,"b":true,"r":0.5,"a":["aGk=",{}]})");

  std::string ascii;
  JsonWriter(ascii, JsonWriter::Escape::non_ascii).value("é😀");
  CHECK(ascii == R"("\u00e9\ud83d\ude00")");
}

TEST_CASE("RFC 3339 goes both ways") {
  CHECK(to_rfc3339({0, 0}) == "1970-01-01T00:00:00Z");
  CHECK(to_rfc3339({1709210096, 120'000'000}) == "2024-02-29T12:34:56.120Z");
  CHECK(to_rfc3339({-1, 5}) == "1969-12-31T23:59:59.000000005Z");
  CHECK(from_rfc3339("2024-02-29T14:04:56.12+01:30") == Timestamp{1709210096, 120'000'000});
  CHECK(from_rfc3339("2024-02-29t12:34:56.1234567891z") == Timestamp{1709210096, 123'456'789});
  for (const char* bad : {"", "2023-02-29T00:00:00Z", "2024-01-01T00:00:00", "2024-01-01T24:00:00Z", "2024-01-01"}) {
    CHECK_FALSE(from_rfc3339(bad));
  }
}

TEST_CASE("account files are read as people save them") {
  const Accounts accounts(
      "\xEF\xBB\xBFroot:x:0:0::/root:/bin/sh\r\n# note\n\n ann : x : 1000 : 100 :: /home/ann \r\n"
      "broken\nevil:x:4294967295:0::/:\n",
      "users:x:100:\r\ndev:x:20:bob, ann \r\nagain:x:20:ann");
  CHECK(accounts.find("root")->shell == "/bin/sh");
  const User ann = *accounts.find("ann");
  CHECK(ann.home == "/home/ann");
  CHECK(ann.groups == std::vector<gid_t>{100, 20});
  CHECK_FALSE(accounts.find("evil"));
  CHECK(accounts.user_name(1000) == "ann");
  CHECK(accounts.group_name(7) == "7");
}

TEST_CASE("secrets are cleaned and hashed") {
  CHECK(*clean_secret("\xEF\xBB\xBF abc \r\n", "it") == "abc");
  CHECK(clean_secret(" \n", "it").error().message == "it is empty");
  CHECK_FALSE(clean_secret("two\nlines", "it"));
  CHECK(to_hex(sha256("abc")).starts_with("ba7816bf8f01cfea"));
  CHECK(to_hex(sha512("abc")).starts_with("ddaf35a193617aba"));
  CHECK(secrets_equal("a", "a"));
  CHECK_FALSE(secrets_equal("a", "ab"));
}

TEST_CASE("flags take every usual spelling, and the first source wins") {
  bool tty = false;
  bool input = false;
  std::string user;
  std::string name;
  std::size_t size = 0;
  Duration time{};
  std::vector<std::string> listen;
  Flags flags;
  flags.add({"tty,t", "", "x"}, tty);
  flags.add({"input,i", "", "x"}, input);
  flags.add({"user,u", "U", "x"}, user);
  flags.add({"host-name", "N", "x"}, name);
  flags.add({"size", "S", "x"}, size);
  flags.add({"time", "T", "x"}, time);
  flags.add({"listen", "A", "x"}, listen);

  const std::vector<std::string> arguments{"-ituroot", "-size=1.5K", "--time", "2m", "ls", "-l"};
  CHECK(*flags.parse(arguments, Flags::Operands::end_flags) == std::vector<std::string>{"ls", "-l"});
  CHECK(flags.parse_kernel_command_line(R"(quiet e.user=other e.listen=a e.listen=b e.host_name="a b")", "e."));
  CHECK((tty && input && user == "root" && size == 1536 && time == 120s && name == "a b"));
  CHECK(listen == std::vector<std::string>{"a", "b"});

  const std::vector<std::string> unknown{"--token=hunter2"};
  CHECK(flags.parse(unknown).error().message == "unknown flag --token; --help lists them");
  for (const char* bad : {"", "-1", "1X", "1.2.3", "99999999T"}) CHECK_FALSE(parse_size(bad));
}
