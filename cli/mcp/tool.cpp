#include "cli/mcp/tool.hpp"

#include "cli/entries.hpp"
#include "fs/path.hpp"

namespace envd::cli::mcp {

Task<Result<std::string>> Call::locate(std::string path) {
  if (path.empty() || path.starts_with('/') || path == "~" || path.starts_with("~/")) co_return path;
  CO_TRY_LET(directory, co_await stat_remote(remote, ""));
  co_return fs::clean_path(fs::join_path(directory.path, path)) + (path.ends_with('/') ? "/" : "");
}

Task<Result<>> Call::write_file(const std::string& path, std::string_view content) {
  http::RequestHead head = remote.request("POST", "/files", http::Query().add("path", path));
  head.headers.add("Content-Type", "application/octet-stream");
  CO_TRY(co_await remote.open(std::move(head), content));
  co_return {};
}

}  // namespace envd::cli::mcp
