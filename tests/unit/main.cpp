#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>

#include "base/runtime.hpp"

int main(int argc, char** argv) {
  envd::prepare_process();
  return Catch::Session().run(argc, argv);
}
