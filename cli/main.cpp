#include <string>
#include <vector>

#include "agent/serve.hpp"
#include "base/runtime.hpp"

int main(int argc, char** argv) {
  envd::prepare_process();
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments.front() == "serve") arguments.erase(arguments.begin());
  return envd::agent::serve(arguments);
}
