#include "launcher/qemu/migration.hpp"

#include "launcher/files.hpp"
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

Result<> run_once_out_of(std::string_view run_state, const Daemon& qemu, Qmp& qmp) {
  TRY(qemu.wait_until(fmt::format("leave the state {}", run_state), [&]() -> Result<bool> {
    TRY_LET(status, qmp.query("query-status", "status"));
    return status != run_state;
  }));
  TRY(qmp.call("cont"));
  return {};
}

}  // namespace

Result<> save_memory(const Daemon& qemu, Qmp& qmp, const std::string& path) {
  TRY_LET(file, create_file(path));
  TRY_LET(stream, make_socket_pair());
  TRY(qmp.call("getfd", R"({"fdname":"memory"})", stream.theirs.get()));
  stream.theirs = Fd();
  TRY(qmp.call("migrate-set-parameters", fmt::format(R"({{"max-bandwidth":{}}})", unthrottled)));
  TRY(qmp.call("migrate", R"({"uri":"fd:memory"})"));
  if (auto copied = copy_stream(stream.ours.get(), file.get()); !copied) {
    return copied.error().with_context("cannot save the guest");
  }
  TRY(wait_for_migration_to_end(qemu, qmp));
  TRY_LET(status, qmp.query("query-migrate", "status"));
  if (status == "completed") return {};
  TRY_LET(reason, qmp.query("query-migrate", "error-desc"));
  return fail(Code::internal, "QEMU could not save the guest: {}", reason);
}

Result<> run_after_save(const Daemon& qemu, Qmp& qmp) {
  TRY(qmp.call("migrate_cancel"));  // A save that was left to finish would stop the guest once more.
  TRY(wait_for_migration_to_end(qemu, qmp));
  return run_once_out_of("finish-migrate", qemu, qmp);
}

Result<> send_memory(const std::string& path, Fd socket) {
  TRY_LET(file, open_at(AT_FDCWD, path, O_RDONLY));
  const Result<> sent = copy_stream(file.get(), socket.get());
  // If QEMU has stopped reading, it is for QEMU to say whether it has loaded the guest.
  if (sent || sent.error().os_error == EPIPE || sent.error().os_error == ECONNRESET) return {};
  return sent.error().with_context(fmt::format("cannot load '{}'", path));
}

Result<> run_after_load(const Daemon& qemu, Qmp& qmp) { return run_once_out_of("inmigrate", qemu, qmp); }

}  // namespace envd::launcher::qemu
