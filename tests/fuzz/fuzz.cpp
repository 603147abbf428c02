// libFuzzer's entry points.
//
//   fuzzer --list
//   fuzzer --target=NAME [libFuzzer's arguments]
#include "fuzz.hpp"

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>

#include "base/utf8.hpp"
#include "jail.hpp"

namespace envd::fuzz {
namespace {

using Check = void (*)(std::string_view);

std::map<std::string_view, Check>& targets() {
  static std::map<std::string_view, Check> all;
  return all;
}

Check chosen = nullptr;

}  // namespace

Target::Target(std::string_view name, Check check) { targets()[name] = check; }

void violated(std::string_view property, std::string_view file, int line, std::string_view details) {
  fmt::print(stderr, "{}:{}: does not hold: {}\n{}", file, line, property, details);
  std::abort();
}

void require_same(std::string_view a, std::string_view b, std::string_view property, std::string_view file, int line) {
  if (a != b) violated(property, file, line, fmt::format("  {}\n  {}\n", printable(a), printable(b)));
}

// Long inputs get longer pieces, or they would take most of the fuzzing time.
Pieces::Pieces(std::string_view input, Arrival arrival)
    : rest_(input),
      random_(input.size()),
      longest_(arrival == Arrival::whole ? 0 : (std::size_t{2} << input.size() % 5) + input.size() / 32) {}

std::string_view Pieces::next(std::size_t most) {
  if (longest_ > 0) most = std::min<std::size_t>(most, 1 + random_() % longest_);
  const std::string_view piece = rest_.substr(0, most);
  rest_.remove_prefix(piece.size());
  return piece;
}

}  // namespace envd::fuzz

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libFuzzer's
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace envd::fuzz;
  for (const std::string_view argument : std::span(*argv, *argc)) {
    for (const auto& [name, check] : targets()) {
      if (argument == fmt::format("--target={}", name)) chosen = check;
      if (argument == "--list") fmt::print("{}\n", name);
    }
    if (argument == "--list") std::exit(0);
  }
  if (!chosen) {
    fmt::print(stderr, "give --target=NAME; --list shows the names\n");
    std::exit(2);
  }
  Jail::gain_chroot_capability();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  envd::fuzz::chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
