// Stands in for libFuzzer, which only Clang has: runs a target once on each file that is named.
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "fuzz.hpp"

int main(int argc, char** argv) {
  LLVMFuzzerInitialize(&argc, &argv);
  for (const std::string path : std::span(argv, argc).subspan(1)) {
    if (path.starts_with('-')) continue;
    fmt::print(stderr, "running {}\n", path);
    const auto input = envd::read_file(path);
    if (!input) {
      fmt::print(stderr, "{}\n", input.error().message);
      return 1;
    }
    // An exact copy, so that a read past its end is seen.
    const std::vector<std::uint8_t> bytes(input->begin(), input->end());
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
  return 0;
}
