#include "search/prefilter.hpp"

#include <re2/filtered_re2.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>

#include "base/text.hpp"

namespace envd::search {
namespace {

constexpr int shortest_literal = 2;
constexpr std::size_t max_literals = 8;
constexpr std::size_t max_atoms = 200;  // choosing among them takes quadratic time
constexpr char case_bit = 0x20;

// Compiles to SSE2 or NEON.
using Bytes = char __attribute__((vector_size(16)));

Bytes load(const char* at) {
  Bytes bytes;
  std::memcpy(&bytes, at, sizeof bytes);
  return bytes;
}

// RE2 puts its atoms in lower case by Unicode's rules, and we compare by ASCII's.
std::string_view longest_ascii_run(std::string_view atom) {
  std::string_view longest;
  for (std::size_t from = 0, at = 0; at <= atom.size(); ++at) {
    if (at < atom.size() && static_cast<unsigned char>(atom[at]) < 0x80) continue;
    if (at - from > longest.size()) longest = atom.substr(from, at - from);
    from = at + 1;
  }
  return longest;
}

// The long s and the Kelvin sign have an ASCII letter for their lower case.
bool may_fold_into_ascii(std::string_view pattern) {
  return contains(pattern, "\u017F") || contains(pattern, "\u212A") || contains(pattern, "\\x{") ||
         contains(pattern, "\\577");
}

}  // namespace

// FilteredRE2 yields atoms, and can say whether a text with only some of them may match. Atoms are dropped, shortest
// first, as long as the dropped ones alone cannot make a match: every match then contains one of the rest.
Prefilter::Prefilter(const std::string& pattern, const RE2::Options& options) {
  re2::FilteredRE2 filter(shortest_literal);
  std::vector<std::string> atoms;
  if (int id = 0; may_fold_into_ascii(pattern) || filter.Add(pattern, options, &id) != RE2::NoError) return;
  filter.Compile(&atoms);
  std::vector<int> dropped;
  const auto dropped_may_match = [&] {
    std::vector<int> possible;
    filter.AllPotentials(dropped, &possible);
    return !possible.empty();
  };
  if (atoms.size() > max_atoms || dropped_may_match()) return;

  for (std::string& atom : atoms) atom = std::string(longest_ascii_run(atom));
  std::vector<int> order(atoms.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int atom) { return atoms[atom].size(); });
  for (const int atom : order) {
    dropped.push_back(atom);
    if (!dropped_may_match()) continue;
    dropped.pop_back();
    literals_.push_back(atoms[atom]);
  }
  if (literals_.size() > max_literals || (is_useful() && literals_.front().size() < shortest_literal))
    literals_.clear();
}

bool Prefilter::starts_with_any(std::string_view text) const {
  return std::ranges::any_of(literals_, [text](const std::string& literal) {
    return literal.size() <= text.size() &&
           std::equal(literal.begin(), literal.end(), text.begin(), [](char a, char b) { return a == to_lower(b); });
  });
}

// A position is a candidate if it has a literal's first, middle and last byte, ignoring the ASCII case bit.
std::size_t Prefilter::find(std::string_view text) const {
  if (!is_useful()) return 0;
  struct Probe {
    Bytes first, middle, last;
    std::size_t last_offset;
  };
  std::array<Probe, max_literals> storage;
  const std::span probes(storage.data(), literals_.size());
  std::ranges::transform(literals_, probes.begin(), [](const std::string& literal) {
    const auto spread = [&](std::size_t at) { return Bytes{} + static_cast<char>(literal[at] | case_bit); };
    const std::size_t last = literal.size() - 1;
    return Probe{spread(0), spread(last / 2), spread(last), last};
  });

  std::size_t at = 0;
  for (const std::size_t reach = sizeof(Bytes) + probes.back().last_offset; at + reach <= text.size();
       at += sizeof(Bytes)) {
    const char* here = text.data() + at;
    Bytes candidates{};
    for (const Probe& probe : probes) {
      candidates |= ((load(here) | case_bit) == probe.first) &
                    ((load(here + probe.last_offset / 2) | case_bit) == probe.middle) &
                    ((load(here + probe.last_offset) | case_bit) == probe.last);
    }
    const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(candidates);
    if ((halves[0] | halves[1]) == 0) continue;
    for (std::size_t lane = 0; lane < sizeof(Bytes); ++lane) {
      if (candidates[lane] && starts_with_any(text.substr(at + lane))) return at + lane;
    }
  }
  for (; at < text.size(); ++at) {
    if (starts_with_any(text.substr(at))) return at;
  }
  return std::string_view::npos;
}

}  // namespace envd::search
