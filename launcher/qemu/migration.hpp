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

// The guest must be stopped, and stays so. With a `ram_size`, its main memory goes to a file of its own.
Result<> save_guest(const Daemon& qemu, Qmp& qmp, const std::string& into, std::int64_t ram_size);
// After this the guest can be continued, whether a save was finished, has failed or was still under way.
Result<> end_any_save(const Daemon& qemu, Qmp& qmp);

// Feeds a file to the socket whose other end QEMU has as `-incoming fd:`.
Result<> send_stream(int file, Fd socket);
Result<> wait_until_loaded(const Daemon& qemu, Qmp& qmp);

}  // namespace envd::launcher::qemu
