#include <algorithm>
#include <array>
#include <stdexcept>

#include "agent/dialects/seacloud.hpp"
#include "agent/files/handlers.hpp"
#include "agent/machine/handlers.hpp"
#include "agent/process/handlers.hpp"
#include "agent/route.hpp"
#include "agent/upgrade/upgrade.hpp"
#include "rpc/control_routes.hpp"

namespace envd::agent {
namespace {

consteval Route control_plane(std::string_view path, Handler handler, Access access = Access::token) {
  const std::string_view first_segment = path.substr(0, path.find('/', 1));
  if (std::ranges::count(control_routes, first_segment) == 0)
    throw std::logic_error("add this route to control_routes");
  return {"POST", path, handler, access};
}

}  // namespace

std::span<const Route> routes() {
  static constexpr auto table = std::to_array<Route>({
      {"GET", "/health", health, Access::anyone},
      control_plane("/init", init, Access::anyone),
      {"GET", "/envs", list_variables},
      {"GET", "/capabilities", capabilities},
      {"GET", "/metrics", metrics},
      {"GET", "/ports", list_ports},
      resumed_by(resume_tunnel, {"GET", "/tunnel", open_tunnel}),
      control_plane("/freeze", freeze_workload),
      control_plane("/unfreeze", thaw_workload),
      control_plane("/fsfreeze", freeze_root),
      control_plane("/fsthaw", thaw_root),
      control_plane("/collapse", collapse),
      control_plane("/upgrade", upgrade),
      resumed_by(finish_upgrade, control_plane("/upgrade/binary", upgrade_agent)),
      control_plane("/egress", set_up_egress),
      resumed_by(resume_announcements, control_plane("/egress/announcements", announce_egress)),
      resumed_by(resume_egress, control_plane("/egress/accept", accept_egress)),
      control_plane("/mounts", set_up_mounts),
      control_plane("/mounts/attach", attach_mount),
      control_plane("/journal", take_journal),
      control_plane("/connections/park", park_connections),
      control_plane("/connections/attach", attach_connection),

      resumed_by(resume_events, streaming<start_command>("/process.Process/Start")),
      resumed_by(resume_events, streaming<connect_to_command>("/process.Process/Connect")),
      unary<list_commands>("/process.Process/List"),
      unary<send_input>("/process.Process/SendInput"),
      resumed_by(resume_input, streaming<stream_input>("/process.Process/StreamInput")),
      unary<close_stdin>("/process.Process/CloseStdin"),
      unary<send_signal>("/process.Process/SendSignal"),
      unary<resize_terminal>("/process.Process/Update"),

      unary<stat_path>("/filesystem.Filesystem/Stat"),
      unary<list_directory>("/filesystem.Filesystem/ListDir"),
      unary<make_directory>("/filesystem.Filesystem/MakeDir"),
      unary<move_path>("/filesystem.Filesystem/Move"),
      unary<remove_path>("/filesystem.Filesystem/Remove"),
      unary<read_lines>("/filesystem.Filesystem/ReadLines"),
      unary<edit_file>("/filesystem.Filesystem/Edit"),
      unary<glob_paths>("/filesystem.Filesystem/Glob"),
      unary<grep_files>("/filesystem.Filesystem/Grep"),
      resumed_by(resume_watch, streaming<watch_directory>("/filesystem.Filesystem/WatchDir")),
      unary<create_watcher>("/filesystem.Filesystem/CreateWatcher"),
      unary<get_watcher_events>("/filesystem.Filesystem/GetWatcherEvents"),
      unary<remove_watcher>("/filesystem.Filesystem/RemoveWatcher"),
      resumed_by(resume_download, {"GET", "/files", download_file, Access::token_or_signature}),
      resumed_by(upload_files, {"POST", "/files", upload_files, Access::token_or_signature}),
      {"POST", "/files/compose", compose_files},
      {"GET", "/archive", download_archive},
      {"POST", "/archive", upload_archive},

      {"POST", "/run", seacloud::run_command},
      unary<seacloud::get_result>("/process.Process/GetResult"),
      resumed_by(resume_download, {"GET", "/file", download_file}),
      {"POST", "/file", seacloud::write_file},
      {"POST", "/files/batch", seacloud::write_batch},
  });
  return table;
}

}  // namespace envd::agent
