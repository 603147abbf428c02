#include "base/time.hpp"

#include <algorithm>
#include <ctime>

#include "base/text.hpp"

namespace envd {
namespace {

namespace chrono = std::chrono;

// Takes digits from the front of a text, and remembers any failure.
struct Scanner {
  std::string_view text;
  bool failed = false;

  int number(std::size_t digits, unsigned most) {
    const auto value = text.size() >= digits ? parse_integer<unsigned>(text.substr(0, digits)) : std::nullopt;
    failed |= !value || *value > most;
    if (failed) return 0;
    text.remove_prefix(digits);
    return static_cast<int>(*value);
  }
  bool accept(std::string_view any_of) {
    if (text.empty() || any_of.find(text[0]) == std::string_view::npos) return false;
    text.remove_prefix(1);
    return true;
  }
  int number_after(std::string_view separators, unsigned most) {
    failed |= !accept(separators);
    return number(2, most);
  }
};

}  // namespace

Duration from_millis(std::int64_t count) {
  constexpr std::int64_t longest = 1'000'000'000'000;
  return chrono::milliseconds(std::clamp(count, -longest, longest));
}

std::int64_t to_millis(Duration duration) { return chrono::duration_cast<chrono::milliseconds>(duration).count(); }

Timestamp Timestamp::now() {
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME, &time);
  return {time.tv_sec, static_cast<std::int32_t>(time.tv_nsec)};
}

std::string to_rfc3339(Timestamp time) {
  const chrono::sys_seconds moment{chrono::seconds(std::clamp<std::int64_t>(time.seconds, -62135596800, 253402300799))};
  const auto midnight = chrono::floor<chrono::days>(moment);
  const chrono::year_month_day date(midnight);
  const auto second = (moment - midnight).count();
  std::string text = "0000-00-00T00:00:00.000000000";
  // Formatted by hand: fmt would take a tenth of the time of a long directory listing.
  const auto put_before = [&text](std::size_t end, std::uint32_t number) {
    for (; number > 0; number /= 10) text[--end] = static_cast<char>('0' + number % 10);
  };
  put_before(4, static_cast<int>(date.year()));
  put_before(7, static_cast<unsigned>(date.month()));
  put_before(10, static_cast<unsigned>(date.day()));
  put_before(13, second / 3600);
  put_before(16, second / 60 % 60);
  put_before(19, second % 60);
  put_before(29, std::clamp(time.nanos, 0, 999'999'999));
  while (text.ends_with("000")) text.resize(text.size() - 3);
  if (text.back() == '.') text.pop_back();
  return text += 'Z';
}

std::optional<Timestamp> from_rfc3339(std::string_view text) {
  Scanner scan{trim(text)};
  const chrono::year year(scan.number(4, 9999));
  const chrono::month month(scan.number_after("-", 12));
  const chrono::day day(scan.number_after("-", 31));
  std::int64_t seconds = scan.number_after("Tt ", 23) * 3600;
  seconds += scan.number_after(":", 59) * 60;
  seconds += scan.number_after(":", 60);
  std::int32_t nanos = 0;
  if (scan.accept(".")) {
    int scale = 100'000'000;
    do {
      nanos += scan.number(1, 9) * scale;
      scale /= 10;
    } while (!scan.failed && scan.text.find_first_of("0123456789") == 0);
  }
  if (!scan.accept("Zz")) {
    const int sign = scan.text.starts_with('-') ? -1 : 1;
    seconds -= sign * scan.number_after("+-", 23) * 3600;
    seconds -= sign * scan.number_after(":", 59) * 60;
  }
  const chrono::year_month_day date(year, month, day);
  if (scan.failed || !scan.text.empty() || !date.ok()) return std::nullopt;
  return Timestamp{chrono::sys_seconds(chrono::sys_days(date)).time_since_epoch().count() + seconds, nanos};
}

}  // namespace envd
