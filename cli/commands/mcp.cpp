#include "cli/command.hpp"
#include "cli/mcp/server.hpp"

namespace envd::cli {
namespace {

class Mcp final : public Command {
  Task<Result<int>> run(Invocation& invocation) override {
    CO_TRY(co_await mcp::serve(invocation.remote));
    co_return 0;
  }
};

}  // namespace

extern constexpr CommandInfo mcp_command{
    .name = "mcp",
    .summary = "Serve the guest to a model, as MCP tools on stdio",
    .details = "The tools are bash, read, write, edit, glob, grep and run_code. An MCP client starts this command.\n",
    .examples = "envd mcp -u user\n",
    .make = make_command<Mcp>,
};

}  // namespace envd::cli
