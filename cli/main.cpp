#include "base/runtime.hpp"
#include "cli/table.hpp"

int main(int count, char** words) {
  envd::prepare_process();
  return envd::cli::run(std::vector<std::string>(words + (count > 0 ? 1 : 0), words + count));
}
