#include "base/flags.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd {
namespace {

struct Quantity {
  double number;
  std::string unit;
};

std::optional<Quantity> parse_quantity(std::string_view text) {
  text = trim(text);
  const std::string digits(text.substr(0, text.find_first_not_of("0123456789.")));
  char* end = nullptr;
  const double number = std::strtod(digits.c_str(), &end);
  if (digits.empty() || *end != '\0') return std::nullopt;
  return Quantity{number, to_lower(trim(text.substr(digits.size())))};
}

Result<bool> parse_switch(std::string_view text) {
  const std::string word = to_lower(trim(text));
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  return fail(Code::invalid_argument, "'{}' is neither true nor false", printable(text));
}

template <class T>
Flags::Setter store(T& target, Result<T> (*parse)(std::string_view)) {
  return [&target, parse](std::string_view text) -> Result<> {
    TRY_LET(value, parse(text));
    target = value;
    return {};
  };
}

// Splits at spaces outside double quotes, and drops the quotes, as the kernel does.
std::vector<std::string> kernel_words(std::string_view line) {
  std::vector<std::string> found(1);
  bool quoted = false;
  for (const char c : trim(line)) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == ' ' && !quoted) {
      found.emplace_back();
    } else {
      found.back() += c;
    }
  }
  return found;
}

}  // namespace

Result<std::size_t> parse_size(std::string_view text) {
  if (const auto quantity = parse_quantity(text)) {
    double scale = 1;
    for (const std::string prefix : {"", "k", "m", "g", "t"}) {
      const std::string& unit = quantity->unit;
      const bool matches = unit == prefix || unit == prefix + "b" || unit == prefix + "i" || unit == prefix + "ib";
      if (matches && quantity->number * scale < 9e18) return static_cast<std::size_t>(quantity->number * scale);
      scale *= 1024;
    }
  }
  return fail(Code::invalid_argument, "'{}' is not a number such as 4096, 64K or 16M", printable(text));
}

Result<Duration> parse_duration(std::string_view text) {
  using Unit = std::pair<std::string_view, double>;
  if (const auto quantity = parse_quantity(text)) {
    for (const auto& [unit, nanos] : {Unit{"ms", 1e6}, {"", 1e9}, {"s", 1e9}, {"m", 6e10}, {"h", 3.6e12}}) {
      const double total = quantity->number * nanos;
      if (quantity->unit == unit && total < 1e18) return Duration(static_cast<Duration::rep>(total));
    }
  }
  return fail(Code::invalid_argument, "'{}' is not a duration such as 250ms, 30s, 5m or 2h", printable(text));
}

void Flags::add(FlagSpec spec, Setter set, bool repeats) {
  const auto [name, letter] = cut(spec.name, ',');
  flags_.push_back({name, letter.empty() ? '\0' : letter[0], spec.value, spec.help, std::move(set), repeats});
}

void Flags::add(FlagSpec spec, bool& target) { add(spec, store(target, parse_switch)); }
void Flags::add(FlagSpec spec, std::size_t& target) { add(spec, store(target, parse_size)); }
void Flags::add(FlagSpec spec, Duration& target) { add(spec, store(target, parse_duration)); }

void Flags::add(FlagSpec spec, std::string& target) {
  add(spec, [&target](std::string_view text) {
    target = text;
    return Result<>();
  });
}

void Flags::add(FlagSpec spec, std::vector<std::string>& target) {
  const auto append = [&target](std::string_view text) {
    target.emplace_back(text);
    return Result<>();
  };
  add(spec, append, true);
}

Flags::Flag* Flags::find(std::string_view name) {
  for (Flag& flag : flags_) {
    if (flag.name == name || (name.size() == 1 && flag.letter == name[0])) return &flag;
  }
  return nullptr;
}

Result<> Flags::assign(Flag& flag, std::string_view value, std::string_view spelling) const {
  if (flag.source != 0 && flag.source != source_) return {};
  flag.source = source_;
  if (auto outcome = flag.set(value); !outcome) return outcome.error().with_context(spelling);
  return {};
}

Result<> Flags::parse_flag(std::string_view word, Arguments& rest) {
  const auto take = [&](Flag& flag, std::optional<std::string_view> attached) -> Result<> {
    const std::string spelling = fmt::format("--{}", flag.name);
    if (attached || flag.value.empty()) return assign(flag, attached.value_or("true"), spelling);
    if (rest.empty()) return fail(Code::invalid_argument, "{} needs a value: {}", spelling, flag.value);
    const std::string& value = rest.front();
    rest = rest.subspan(1);
    return assign(flag, value, spelling);
  };
  const bool two_dashes = word.starts_with("--");
  const auto [name, value] = cut(word.substr(two_dashes ? 2 : 1), '=');
  if (Flag* flag = find(name)) return take(*flag, contains(word, "=") ? std::optional(value) : std::nullopt);
  if (name == "help" || name == "h") {
    wants_help_ = true;
    return {};
  }
  for (std::size_t at = 1; !two_dashes; ++at) {
    Flag* flag = find(word.substr(at, 1));
    if (!flag) break;
    if (at + 1 == word.size()) return take(*flag, std::nullopt);
    if (!flag->value.empty()) return take(*flag, word.substr(at + 1));
    TRY(take(*flag, std::nullopt));
  }
  // Omit the flag's value, which may be a secret.
  return fail(Code::invalid_argument, "unknown flag {}; --help lists them", printable(cut(word, '=').first));
}

Result<std::vector<std::string>> Flags::parse(Arguments arguments, Operands operands) {
  ++source_;
  std::vector<std::string> found;
  while (!arguments.empty()) {
    const std::string& word = arguments.front();
    arguments = arguments.subspan(1);
    if (word == "--") break;
    if (word.size() > 1 && word[0] == '-') {
      TRY(parse_flag(word, arguments));
      continue;
    }
    found.push_back(word);
    if (operands == Operands::end_flags) break;
  }
  found.insert(found.end(), arguments.begin(), arguments.end());
  return found;
}

Result<> Flags::parse_environment(std::string_view prefix) {
  ++source_;
  for (Flag& flag : flags_) {
    std::string variable = fmt::format("{}{}", prefix, to_upper(flag.name));
    std::replace(variable.begin(), variable.end(), '-', '_');
    const char* set = std::getenv(variable.c_str());
    const std::string_view text = trim(set ? set : "");
    if (text.empty()) continue;
    for (const std::string_view value : split(text, flag.repeats ? ',' : '\0'))
      TRY(assign(flag, trim(value), variable));
  }
  return {};
}

Result<> Flags::parse_kernel_command_line(std::string_view line, std::string_view prefix) {
  ++source_;
  for (const std::string& word : kernel_words(line)) {
    if (!word.starts_with(prefix)) continue;
    const auto [spelling, value] = cut(word, '=');
    std::string name(spelling.substr(prefix.size()));
    std::replace(name.begin(), name.end(), '_', '-');
    Flag* flag = find(name);
    if (!flag) return fail(Code::invalid_argument, "unknown flag {} on the kernel command line", printable(spelling));
    TRY(assign(*flag, contains(word, "=") || !flag->value.empty() ? value : "true", spelling));
  }
  return {};
}

std::string Flags::help() const {
  std::vector<std::pair<std::string, std::string_view>> rows;
  std::size_t width = 0;
  for (const Flag& flag : flags_) {
    if (flag.help.empty()) continue;
    const std::string letter = flag.letter ? fmt::format("-{},", flag.letter) : "";
    rows.emplace_back(fmt::format("{:3} --{} {}", letter, flag.name, flag.value), flag.help);
    width = std::max(width, rows.back().first.size());
  }
  std::string text = "Flags:\n";
  for (const auto& [usage, help] : rows) text += fmt::format("  {:{}}  {}\n", usage, width, help);
  return text;
}

}  // namespace envd
