// Multipart bodies. The first line of an input is the Content-Type.
#include "rpc/http/multipart.hpp"

#include "base/text.hpp"
#include "fuzz.hpp"
#include "rpc/http/parameters.hpp"

namespace envd::fuzz {
namespace {

// "<name>content" for each part, and then "." at the end, or "!" on an error.
std::string read_parts(http::MultipartParser parser, std::string_view body, Arrival arrival) {
  using enum http::MultipartParser::Event::Kind;
  std::string seen;
  for (Pieces pieces(body, arrival); !pieces.rest().empty();) {
    const std::string_view next = pieces.next();
    const std::vector<char> piece(next.begin(), next.end());  // on the heap, where reading past it or later is caught
    parser.feed({piece.data(), piece.size()});
    while (true) {
      const auto event = parser.next();
      if (!event) return seen + "!";
      if (event->kind == end) return seen + ".";
      if (event->kind == need_more) break;
      if (event->kind == data) seen += event->text;
      if (event->kind == part) seen += fmt::format("<{}>", http::form_file_name(event->text).value_or(""));
    }
  }
  return seen;
}

void check_multipart(std::string_view input) {
  const auto [type, body] = cut(input, '\n');
  if (const auto parser = http::MultipartParser::create(type)) {
    REQUIRE_SAME(read_parts(*parser, body, Arrival::whole), read_parts(*parser, body, Arrival::in_pieces));
  }
  // Any content that does not hold the delimiter comes out as it went in.
  if (contains(fmt::format("\r\n{}", body), "\r\n--XX")) return;
  const std::string form = fmt::format("--XX\r\nContent-Disposition: a; filename=f\r\n\r\n{}\r\n--XX--", body);
  REQUIRE_SAME(read_parts(*http::MultipartParser::create("a; boundary=XX"), form, Arrival::in_pieces),
               fmt::format("<f>{}.", body));
}

const Target multipart_target("multipart", check_multipart);

}  // namespace
}  // namespace envd::fuzz
