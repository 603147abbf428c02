// What the file commands share.
#pragma once

#include <optional>
#include <string>

#include "base/json_writer.hpp"
#include "cli/command.hpp"
#include "rpc/messages/filesystem.hpp"

namespace envd::cli {

Task<Result<msg::EntryInfo>> stat_remote(Remote& remote, std::string path);
// Nothing if there is no such path.
Task<Result<std::optional<msg::EntryInfo>>> find_remote(Remote& remote, std::string path);

// "file", "directory", "symlink" or "other", of the entry itself.
std::string_view kind_of(const msg::EntryInfo& entry);
// As `ls -l` writes them; the agent uses Go's notation.
std::string mode_letters(const msg::EntryInfo& entry);
// Setuid, setgid and sticky bits included.
std::string mode_digits(const msg::EntryInfo& entry);
void write_entry(JsonWriter& json, const msg::EntryInfo& entry);

// A command that does the same to each of its paths, and goes on when the agent refuses one.
class PathCommand : public Command {
 public:
  Result<> check(const std::vector<std::string>& operands) override;
  Task<Result<int>> run(Invocation& invocation) override;

 protected:
  virtual Task<Result<>> visit(Invocation& invocation, const std::string& path) = 0;
};

}  // namespace envd::cli
