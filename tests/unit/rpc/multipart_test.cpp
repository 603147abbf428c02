#include "rpc/http/multipart.hpp"

#include <random>
#include <vector>

#include <catch2/catch.hpp>

#include "rpc/http/parameters.hpp"

namespace envd::http {
namespace {

using Kind = MultipartParser::Event::Kind;

// Gives "<disposition>content" for each part, then "." at the end, or "!" on an error.
std::string parse(const std::vector<std::string>& pieces) {
  auto parser = MultipartParser::create("multipart/form-data; boundary=XX");
  std::string seen;
  for (const std::string& piece : pieces) {
    std::string scratch = piece;
    parser->feed(scratch);
    for (auto event = parser->next(); !event || event->kind != Kind::need_more; event = parser->next()) {
      if (!event) return seen + "!";
      if (event->kind == Kind::end) return seen + ".";
      seen += event->kind == Kind::part ? fmt::format("<{}>", event->text) : std::string(event->text);
    }
    scratch.assign(scratch.size(), '?');  // nothing may still point into it
  }
  return seen;
}

void check_at_every_split(const std::string& body, const std::string& expected) {
  std::vector<std::string> bytes;
  for (std::size_t at = 0; at <= body.size(); ++at) {
    CAPTURE(body, at);
    REQUIRE(parse({body.substr(0, at), body.substr(at)}) == expected);
    bytes.push_back(body.substr(at, 1));
  }
  REQUIRE(parse(bytes) == expected);
}

TEST_CASE("multipart gives the same parts wherever the input is split") {
  check_at_every_split(
      "--XX\r\nContent-Disposition: a\r\nContent-Type: text/plain\r\n\r\none\r\n"
      "--XX\r\ncontent-disposition:b \r\n\r\ntwo\r\n\r\n--XX--\r\n",
      "<a>one<b>two\r\n.");
  check_at_every_split("preamble\r\n--XX \t\r\n\r\nno headers\r\n--XX--epilogue", "<>no headers.");
  check_at_every_split("--XX\nContent-Disposition: lf\n\ntext\r\n--XX--\n", "<lf>text\r.");
  check_at_every_split("--XX--\r\n", ".");
}

TEST_CASE("a multipart part may be empty, with or without its blank line") {
  check_at_every_split("--XX\r\nContent-Disposition: a\r\n\r\n\r\n--XX--", "<a>.");
  check_at_every_split("--XX\r\nContent-Disposition: a\r\n\r\n--XX--", "<a>.");
}

TEST_CASE("what only resembles a boundary is content") {
  const std::string content = "\r\n--X\r\n--XXY\r\n--XX-x\n--XX\r\n\r\n--XX\rx--XX--\r\n--XX" + std::string(99, ' ');
  check_at_every_split("--XX\r\n\r\n" + content + "\r\n--XX--", "<>" + content + ".");
}

TEST_CASE("random content of awkward bytes survives multipart") {
  std::mt19937 random(7);
  for (int round = 0; round < 100; ++round) {
    std::string content = "a";
    for (int i = 0; i < 40; ++i) content += "\r\n-X"[random() % 4];
    if (content.find("\r\n--XX") == std::string::npos) {
      check_at_every_split("--XX\r\n\r\n" + content + "\r\n--XX--", "<>" + content + ".");
    }
  }
}

TEST_CASE("broken multipart never reaches an end") {
  check_at_every_split("--XX\r\n\r\ncut\r\n--X", "<>cut");
  check_at_every_split("no boundary", "");
  check_at_every_split("--XX\r\n\r\na\r\n--XX\n\nb", "<>a!");
  CHECK(parse({"--XX\r\nName: ", std::string(MultipartParser::max_header_bytes, 'x')}) == "!");
  CHECK_FALSE(MultipartParser::create("multipart/form-data"));
  CHECK_FALSE(MultipartParser::create("multipart/form-data; boundary=\"\""));
}

TEST_CASE("header parameters") {
  CHECK(header_parameter("multipart/form-data; charset=utf-8; Boundary=\"a; b\"", "boundary") == "a; b");
  CHECK(header_parameter("form-data; filename=\"name=x\"; flag; name = file ", "name") == "file");
  CHECK_FALSE(header_parameter("form-data; filename=a", "name"));
  CHECK(header_parameter("a; b=\"unclosed", "b") == "unclosed");
}

TEST_CASE("file names in forms") {
  CHECK(form_file_name(R"(form-data; filename="dir/a b+%20%22#%0A.txt")") == "dir/a b+%20\"#\n.txt");
  CHECK(form_file_name(R"(form-data; filename="a\"b\\c\d")") == R"(a"b\c\d)");
  CHECK(form_file_name("form-data; filename=x; filename*=UTF-8''%E9%9B%AA%2522") == "雪%22");
  CHECK(form_file_name("form-data; filename=\"100%\"") == "100%");
  CHECK_FALSE(form_file_name("form-data; name=file"));
}

TEST_CASE("a download's name comes back from its Content-Disposition") {
  CHECK(inline_disposition("a-1.txt") == "inline; filename=a-1.txt");
  for (const std::string name : {"雪😀.txt", "a b+%20\"#.txt", "-rf", "new\r\nline", "back\\", "a;b"}) {
    const std::string header = inline_disposition(name);
    CHECK(header.find_first_of("\r\n") == std::string::npos);
    CHECK(header_parameter(header, "filename") == name);
  }
}

}  // namespace
}  // namespace envd::http
