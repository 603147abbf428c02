#include "launcher/qemu/migration.hpp"

#include "launcher/files.hpp"
#include "launcher/microvm/image.hpp"
#include "launcher/qemu/split_stream.hpp"
#include "launcher/unix_socket.hpp"

namespace envd::launcher::qemu {
namespace {

constexpr std::int64_t unthrottled = std::int64_t{1} << 40;  // bytes a second; the default suits a shared network

Result<> copy_stream(int source, int target) {
  std::string buffer(256 << 10, '\0');
  while (const ssize_t got = ::read(source, buffer.data(), buffer.size())) {
    if (got < 0) return os_error(errno == EAGAIN ? ETIMEDOUT : errno, "read");
    TRY(write_all(target, std::string_view(buffer.data(), got)));
  }
  return {};
}

Result<> wait_for_migration_to_end(const Daemon& qemu, Qmp& qmp) {
  return qemu.wait_until("end the save", [&]() -> Result<bool> {
    TRY_LET(status, qmp.query("query-migrate", "status"));
    return status.empty() || status == "completed" || status == "cancelled" || status == "failed";
  });
}

Result<> wait_until_out_of(std::string_view run_state, const Daemon& qemu, Qmp& qmp) {
  return qemu.wait_until(fmt::format("leave the state {}", run_state), [&]() -> Result<bool> {
    TRY_LET(status, qmp.query("query-status", "status"));
    return status != run_state;
  });
}

Result<> write_stream(int source, const std::string& into, std::int64_t ram_size) {
  TRY_LET(state, create_file(path_in(into, ram_size > 0 ? state_file : stream_file)));
  if (ram_size == 0) return copy_stream(source, state.get());
  TRY_LET(ram, create_file(path_in(into, ram_file)));
  if (::ftruncate(ram.get(), ram_size) < 0) return os_error(errno, "extend the memory's file");
  return split_stream(source, state.get(), ram.get(), ram_size);
}

}  // namespace

Result<> save_guest(const Daemon& qemu, Qmp& qmp, const std::string& into, std::int64_t ram_size) {
  TRY_LET(stream, make_socket_pair());
  TRY(qmp.call("getfd", R"({"fdname":"memory"})", stream.theirs.get()));
  stream.theirs = Fd();
  TRY(qmp.call("migrate-set-parameters", fmt::format(R"({{"max-bandwidth":{}}})", unthrottled)));
  TRY(qmp.call("migrate", R"({"uri":"fd:memory"})"));
  if (auto copied = write_stream(stream.ours.get(), into, ram_size); !copied) {
    return copied.error().with_context("cannot save the guest");
  }
  TRY(wait_for_migration_to_end(qemu, qmp));
  TRY_LET(status, qmp.query("query-migrate", "status"));
  if (status == "completed") return {};
  TRY_LET(reason, qmp.query("query-migrate", "error-desc"));
  return fail(Code::internal, "QEMU could not save the guest: {}", reason);
}

Result<> end_any_save(const Daemon& qemu, Qmp& qmp) {
  TRY(qmp.call("migrate_cancel"));  // A save that was left to finish would stop the guest once more.
  TRY(wait_for_migration_to_end(qemu, qmp));
  return wait_until_out_of("finish-migrate", qemu, qmp);
}

Result<> send_stream(int file, Fd socket) {
  const Result<> sent = copy_stream(file, socket.get());
  // If QEMU has stopped reading, its status will show whether it has loaded the guest.
  if (sent || sent.error().os_error == EPIPE || sent.error().os_error == ECONNRESET) return {};
  return sent.error().with_context("cannot load the guest");
}

Result<> wait_until_loaded(const Daemon& qemu, Qmp& qmp) { return wait_until_out_of("inmigrate", qemu, qmp); }

}  // namespace envd::launcher::qemu
