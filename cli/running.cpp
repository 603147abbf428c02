#include "cli/running.hpp"

namespace envd::cli {

Task<Result<std::vector<msg::ProcessInfo>>> list_running(Remote& remote) {
  const Empty request;
  msg::ListResponse list;
  CO_TRY(co_await remote.call("/process.Process/List", request, list));
  co_return std::move(list.processes);
}

Task<Result<std::optional<msg::ProcessInfo>>> find_running(Remote& remote, const std::string& name) {
  CO_TRY_LET(processes, co_await list_running(remote));
  for (msg::ProcessInfo& process : processes) {
    if (process.tag == name) co_return std::optional(std::move(process));
  }
  co_return std::optional<msg::ProcessInfo>();
}

}  // namespace envd::cli
