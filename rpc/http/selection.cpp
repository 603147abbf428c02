#include "rpc/http/selection.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include "base/text.hpp"
#include "rpc/http/date.hpp"
#include "rpc/http/parameters.hpp"

namespace envd::http {
namespace {

constexpr int best = 1000;
constexpr std::size_t max_ranges = 256;

int quality_of(std::string_view item) {
  const std::string text = header_parameter(item, "q").value_or("1");
  const auto [whole, fraction] = cut(text, '.');
  const auto thousandths = parse_integer<unsigned>((std::string(fraction) + "000").substr(0, 3));
  return (whole == "0" || whole.empty()) && thousandths ? static_cast<int>(*thousandths) : best;
}

// A number that overflows saturates to the maximum.
std::optional<std::uint64_t> parse_position(std::string_view text) {
  if (text.empty() || text.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
  return parse_integer<std::uint64_t>(text).value_or(std::numeric_limits<std::uint64_t>::max());
}

// A range that starts past the end gets size 0.
std::optional<ByteRange> parse_one_range(std::string_view item, std::uint64_t size) {
  if (!contains(item, "-")) return std::nullopt;
  const std::string_view before = trim(cut(item, '-').first);
  const std::string_view after = trim(cut(item, '-').second);
  const auto first = parse_position(before);
  const auto last = parse_position(after);
  if (before.empty() && last) return ByteRange{size - std::min(*last, size), std::min(*last, size)};
  if (!first || (!after.empty() && (!last || *last < *first))) return std::nullopt;
  if (*first >= size) return ByteRange{size, 0};
  return ByteRange{*first, std::min(last.value_or(size), size - 1) - *first + 1};
}

}  // namespace

AcceptedEncodings parse_accept_encoding(std::string_view header) {
  std::optional<int> identity;
  std::optional<int> gzip;
  std::optional<int> any;
  for (const std::string_view item : split(header, ',')) {
    const std::string name = media_type(item);
    if (name == "identity") identity = quality_of(item);
    if (name == "gzip" || name == "x-gzip") gzip = quality_of(item);
    if (name == "*") any = quality_of(item);
  }
  return {identity.value_or(any.value_or(best)), gzip.value_or(any.value_or(0))};
}

Result<std::vector<ByteRange>> parse_range(std::string_view header, std::uint64_t size) {
  const auto [unit, list] = cut(header, '=');
  std::vector<ByteRange> ranges;
  if (!equals_ignoring_case(trim(unit), "bytes") || size == 0) return ranges;
  std::uint64_t total = 0;
  for (const std::string_view item : split(list, ',')) {
    if (trim(item).empty()) continue;
    const auto range = parse_one_range(item, size);
    if (!range) return fail(Code::out_of_range, "the Range header is malformed").with_status(416);
    if (range->size > 0) ranges.push_back(*range);
    total += range->size;
    if (total > size || ranges.size() > max_ranges) return std::vector<ByteRange>();
  }
  if (ranges.empty()) return fail(Code::out_of_range, "no range lies within the {} bytes", size).with_status(416);
  return ranges;
}

int check_preconditions(const Headers& request, std::int64_t modified) {
  if (const auto tags = request.find("If-Match")) {
    if (*tags != "*") return 412;
  } else if (const auto limit = parse_date(request.get("If-Unmodified-Since")); limit && modified > *limit) {
    return 412;
  }
  if (const auto tags = request.find("If-None-Match")) return *tags == "*" ? 304 : 200;
  const auto since = parse_date(request.get("If-Modified-Since"));
  return since && modified <= *since ? 304 : 200;
}

std::string_view applicable_range(const Headers& request, std::int64_t modified) {
  const auto version = request.find("If-Range");
  return !version || parse_date(*version) == modified ? request.get("Range") : "";
}

}  // namespace envd::http
