#include "rpc/http/date.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/time.hpp"

namespace envd::http {
namespace {

constexpr std::array<std::string_view, 7> weekdays{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
constexpr std::array<std::string_view, 12> months{"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                                  "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

}  // namespace

std::string format_date(std::int64_t seconds) {
  constexpr std::int64_t end_of_9999 = 253'402'300'799;
  const std::chrono::sys_seconds time{std::chrono::seconds(std::clamp<std::int64_t>(seconds, 0, end_of_9999))};
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(time - day);
  return fmt::format("{}, {:02} {} {} {:02}:{:02}:{:02} GMT", weekdays[std::chrono::weekday(day).c_encoding()],
                     static_cast<unsigned>(date.day()), months[static_cast<unsigned>(date.month()) - 1],
                     static_cast<int>(date.year()), clock.hours().count(), clock.minutes().count(),
                     clock.seconds().count());
}

std::optional<std::int64_t> parse_date(std::string_view text) {
  std::string spaced(text);
  std::replace(spaced.begin(), spaced.end(), '-', ' ');
  auto parts = words(spaced);
  if (parts.size() == 5) parts = {parts[0], parts[2], parts[1], parts[4], parts[3], "GMT"};
  if (parts.size() != 6 || parts[5] != "GMT") return std::nullopt;
  const auto* const month = std::find(months.begin(), months.end(), parts[2]);
  const auto day = parse_integer<unsigned>(parts[1]);
  auto year = parse_integer<unsigned>(parts[3]);
  if (month == months.end() || !day || !year) return std::nullopt;
  if (parts[3].size() == 2) *year += *year < 70 ? 2000 : 1900;
  const auto time =
      from_rfc3339(fmt::format("{:04}-{:02}-{:02}T{}Z", *year, month - months.begin() + 1, *day, parts[4]));
  return time ? std::optional(time->seconds) : std::nullopt;
}

}  // namespace envd::http
