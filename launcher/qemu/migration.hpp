// A guest's memory and devices, to and from a file.
//
// The stream passes through a socket, which every QEMU takes as `fd:`. A plain file as `fd:` is deprecated from 9.1 and
// later refused, `file:` exists only from 8.2, and `exec:` is barred by QEMU's sandbox. The bytes are the same.
#pragma once

#include <string>

#include "base/fd.hpp"
#include "launcher/daemon.hpp"
#include "launcher/qemu/qmp.hpp"

namespace envd::launcher::qemu {

// The guest must be stopped, and stays so.
Result<> save_memory(const Daemon& qemu, Qmp& qmp, const std::string& path);
// Lets the guest run after a save, whether that was finished, has failed or is still under way.
Result<> run_after_save(const Daemon& qemu, Qmp& qmp);

// Feeds a file to the socket whose other end QEMU has as `-incoming fd:`.
Result<> send_memory(const std::string& path, Fd socket);
Result<> run_after_load(const Daemon& qemu, Qmp& qmp);

}  // namespace envd::launcher::qemu
