#include <array>

#include "agent/machine/handlers.hpp"
#include "agent/process/handlers.hpp"
#include "agent/route.hpp"

namespace envd::agent {

std::span<const Route> routes() {
  static constexpr auto table = std::to_array<Route>({
      {"GET", "/health", health, Access::anyone},
      {"POST", "/init", init, Access::anyone},
      {"GET", "/envs", list_variables},
      {"GET", "/capabilities", capabilities},

      streaming<start_command>("/process.Process/Start"),
      streaming<connect_to_command>("/process.Process/Connect"),
      unary<list_commands>("/process.Process/List"),
      unary<send_input>("/process.Process/SendInput"),
      streaming<stream_input>("/process.Process/StreamInput"),
      unary<close_stdin>("/process.Process/CloseStdin"),
      unary<send_signal>("/process.Process/SendSignal"),
      unary<resize_terminal>("/process.Process/Update"),
  });
  return table;
}

}  // namespace envd::agent
