// The small formats inside a request: ranges, queries, dates, parameters, addresses, base64 and UTF-8.
#include <algorithm>
#include <array>

#include "base/base64.hpp"
#include "base/time.hpp"
#include "base/utf8.hpp"
#include "fuzz.hpp"
#include "rpc/address.hpp"
#include "rpc/http/content_type.hpp"
#include "rpc/http/date.hpp"
#include "rpc/http/parameters.hpp"
#include "rpc/http/selection.hpp"
#include "rpc/http/url.hpp"

namespace envd::fuzz {
namespace {

void check_ranges(std::string_view text) {
  for (const std::uint64_t size : std::array<std::uint64_t, 4>{0, 1, 1000, INT64_MAX}) {
    const auto ranges = http::parse_range(text, size);
    REQUIRE(ranges || ranges.error().status == 416);
    if (!ranges) continue;
    std::uint64_t total = 0;
    for (const http::ByteRange& range : *ranges) {
      REQUIRE(range.size > 0 && range.offset < size && range.size <= size - range.offset);
      total += range.size;
      REQUIRE(total <= size);
    }
  }
}

void check_query(std::string_view text) {
  REQUIRE_SAME(*http::percent_decode(http::percent_encode(text)), text);
  const auto query = http::Query::parse(text);
  if (!query) return;
  const auto again = http::Query::parse(query->to_string());
  REQUIRE(again && std::ranges::equal(*query, *again));
}

void check_times(std::string_view text) {
  constexpr std::int64_t year_1 = -62'135'596'800;
  constexpr std::int64_t year_10000 = 253'402'300'800;
  if (const auto date = http::parse_date(text); date >= 0 && date < year_10000) {
    REQUIRE(http::parse_date(http::format_date(*date)) == date);
  }
  if (const auto time = from_rfc3339(text); time && time->seconds >= year_1 && time->seconds < year_10000) {
    REQUIRE(from_rfc3339(to_rfc3339(*time)) == time);
  }
}

void check_parameters(std::string_view text) {
  const auto [identity, gzip] = http::parse_accept_encoding(text);
  REQUIRE(identity >= 0 && identity <= 1000 && gzip >= 0 && gzip <= 1000);
  const std::string header = http::inline_disposition(text);
  REQUIRE(std::ranges::all_of(header, [](char c) { return c >= ' ' && c <= '~'; }));
  REQUIRE_SAME(http::header_parameter(header, "filename").value_or("(none)"), to_valid_utf8(text));
  REQUIRE(!http::guess_content_type("file", text).starts_with("text/html"));
}

void check_address(std::string_view text) {
  const auto address = Address::parse(text);
  if (!address) return;
  const auto again = Address::parse(address->to_string());
  REQUIRE(again && again->kind == address->kind && again->cid == address->cid && again->port == address->port);
  REQUIRE_SAME(again->host, address->host);
}

void check_base64(std::string_view text) {
  const std::string encoded = to_base64(text);
  std::string plainly(encoded.size(), '\0');
  detail::encode_base64_plain(text, plainly.data());
  REQUIRE_SAME(encoded, plainly);
  REQUIRE(from_base64(encoded) == text);
  if (const auto decoded = from_base64(text)) REQUIRE(decoded->size() <= text.size() * 3 / 4);
}

void check_utf8(std::string_view text) {
  const std::string valid = to_valid_utf8(text);
  REQUIRE(is_utf8(valid) && is_utf8(text) == (valid == text));
  REQUIRE(incomplete_utf8_tail(text) <= std::min<std::size_t>(3, text.size()) && incomplete_utf8_tail(valid) == 0);
  const std::string shown = printable(text);
  REQUIRE(is_utf8(shown) && std::ranges::none_of(shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }));
  REQUIRE(printable(shown) == shown && is_utf8(printable_json(text)));
}

constexpr std::array value_checks{check_ranges,  check_query,  check_times, check_parameters,
                                  check_address, check_base64, check_utf8};

// The first byte, from '1', chooses the format.
void check_values(std::string_view input) {
  if (!input.empty()) value_checks[static_cast<unsigned char>(input[0]) % value_checks.size()](input.substr(1));
}

const Target values_target("values", check_values);

}  // namespace
}  // namespace envd::fuzz
