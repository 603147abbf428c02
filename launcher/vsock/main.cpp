#include <malloc.h>

#include <limits>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/flags.hpp"
#include "base/runtime.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "launcher/vsock/packet.hpp"
#include "launcher/vsock/server.hpp"

namespace envd::vsock {
namespace {

constexpr std::string_view usage = R"(envd-vsock is the vsock device of one QEMU guest, and exits when that QEMU does.

Usage: envd-vsock --socket PATH --uds-path PATH [--guest-cid N]

)";

Result<> parse_cid(std::string_view text, std::uint64_t& cid) {
  constexpr std::uint32_t any_cid = std::numeric_limits<std::uint32_t>::max();
  cid = parse_integer<std::uint32_t>(text).value_or(any_cid);
  if (cid > host_cid && cid != any_cid) return {};
  return fail(Code::invalid_argument, "expected a number from {} to {}", host_cid + 1, any_cid - 1);
}

Result<> run(Arguments arguments) {
  Options options;
  bool wants_version = false;
  Flags flags;
  flags.add({"socket", "PATH", "where QEMU's vhost-user-vsock device connects"}, options.qemu_socket);
  flags.add({"uds-path", "PATH", "where clients dial the guest; its own dials go to PATH_PORT"}, options.client_socket);
  flags.add({"guest-cid", "N", "the guest's vsock address (default 3)"},
            [&](std::string_view text) { return parse_cid(text, options.guest_cid); });
  flags.add({"version", "", "print the version"}, wants_version);
  TRY_LET(operands, flags.parse(arguments));

  if (flags.wants_help()) return write_all(STDOUT_FILENO, fmt::format("{}{}", usage, flags.help()));
  if (wants_version) return write_all(STDOUT_FILENO, fmt::format("{}\n", product_version()));
  if (!operands.empty()) return fail(Code::invalid_argument, "unexpected argument '{}'; try --help", operands.front());
  if (options.qemu_socket.empty() || options.client_socket.empty() || options.qemu_socket == options.client_socket) {
    return fail(Code::invalid_argument, "--socket and --uds-path must each name a path of their own; try --help");
  }
  return serve(options);
}

}  // namespace
}  // namespace envd::vsock

int main(int argc, char** argv) {
  using namespace envd;
  prepare_process();
  // So that the memory of drained backlogs goes back to the system without a timer.
  ::mallopt(M_MMAP_THRESHOLD, 32 << 10);
  ::mallopt(M_TRIM_THRESHOLD, 256 << 10);
  const Result<> outcome = vsock::run(std::vector<std::string>(argv + 1, argv + argc));
  if (outcome) return 0;
  (void)write_all(STDERR_FILENO, fmt::format("envd-vsock: {}\n", printable(outcome.error().message)));
  return outcome.error().code == Code::invalid_argument ? 2 : 1;
}
