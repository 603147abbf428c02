// What every target needs. A target is a function of one input, which aborts if a property does not hold.
#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <string_view>

namespace envd::fuzz {

// At namespace scope, adds a target. Its seeds are in corpus/<name>.
struct Target {
  Target(std::string_view name, void (*check)(std::string_view input));
};

[[noreturn]] void violated(std::string_view property, std::string_view file, int line, std::string_view details);
void require_same(std::string_view a, std::string_view b, std::string_view property, std::string_view file, int line);

enum class Arrival { whole, in_pieces };

// Splits an input into pieces. The cuts depend on its size alone, so a seed is a plain file, and a failure repeats.
class Pieces {
 public:
  Pieces(std::string_view input, Arrival arrival);

  // The next piece, or an empty one at the end of the input.
  std::string_view next(std::size_t most = -1);
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
  std::minstd_rand random_;
  std::size_t longest_;  // 0 is no limit
};

}  // namespace envd::fuzz

// What libFuzzer calls.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv);
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

#define REQUIRE(...) ((__VA_ARGS__) ? void() : envd::fuzz::violated(#__VA_ARGS__, __FILE__, __LINE__, ""))
#define REQUIRE_SAME(a, b) envd::fuzz::require_same(a, b, #a " == " #b, __FILE__, __LINE__)
