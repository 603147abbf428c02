#include "rpc/messages/upgrade.hpp"

#include "cli/command.hpp"
#include "cli/stdio.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::cli {
namespace {

class Upgrade final : public Command {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"wait", "DURATION", "for calls that cannot be carried over to end (30s)"}, wait_);
  }

  Task<Result<int>> run(Invocation& invocation) override {
    Remote& remote = invocation.remote;
    if (remote.uses_bridge()) {
      invocation.advice = "Use 'envd-bridge upgrade ID FILE', with the API key.";
      co_return fail(Code::invalid_argument, "a bridge passes on no upgrade");
    }
    CO_TRY_LET(program, msg::read_agent(invocation.operands[0]));
    const auto query = http::Query().add("wait", fmt::format("{}ms", to_millis(wait_)));
    auto connection = co_await remote.open(remote.request("POST", "/upgrade/binary", query), program);
    if (!connection) co_return explain(invocation, connection.error());
    CO_TRY_LET(body, co_await (*connection)->read_whole_body(4096));
    msg::Upgraded upgraded;
    CO_TRY(decode_json(body, upgraded));
    note(fmt::format("Upgraded to {}; requests waited {} ms", upgraded.version, (upgraded.away_micros + 999) / 1000));
    co_return 0;
  }

 private:
  static Error explain(Invocation& invocation, const Error& error) {
    if (error.status == 400)
      invocation.advice = "The old agent serves on. Give a whole envd that is built for the guest's CPU.";
    if (error.status == 409) invocation.advice = "The old agent serves on. Try again when that is over.";
    if (error.status != 404) return error;
    invocation.advice = "Replace its file, and restart it.";
    return fail(Code::unimplemented, "this agent is too old to be upgraded in place");
  }

  Duration wait_ = 30s;
};

}  // namespace

extern constexpr CommandInfo upgrade_command{
    .name = "upgrade",
    .operands = "FILE",
    .least = 1,
    .most = 1,
    .summary = "Replace the running agent with another binary, under its commands",
    .details = "FILE is on this machine. It needs the token, even as root. Open streams go on, and the pid stays.\n",
    .examples = "envd upgrade envd-linux-amd64\n",
    .make = make_command<Upgrade>,
};

}  // namespace envd::cli
