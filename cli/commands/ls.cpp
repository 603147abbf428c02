// `ls` and `stat`.
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "cli/entries.hpp"
#include "cli/listing.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

// Both print one JSON array for all of their paths.
class EntryCommand : public PathCommand {
 public:
  Task<Result<int>> run(Invocation& invocation) override {
    json_.begin_array();
    CO_TRY_LET(code, co_await PathCommand::run(invocation));
    json_.end_array();
    if (wants_json_) print(document_ + "\n");
    co_return code;
  }

 protected:
  bool wants_json_ = false;
  std::string document_;
  JsonWriter json_{document_, JsonWriter::Escape::non_ascii};
};

std::string modified(const msg::EntryInfo& entry) {
  return to_rfc3339({.seconds = entry.modified_time.value_or(Timestamp()).seconds});
}

// The protocol reports a dangling symlink as its own target.
std::string target_of(const msg::EntryInfo& entry) {
  return entry.symlink_target == entry.path ? "(nothing)" : entry.symlink_target.value_or("");
}

class Ls final : public EntryCommand {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"long,l", "", "show mode, owner, size and time (UTC)"}, is_long_);
    flags.add({"all,a", "", "show names that begin with a dot"}, shows_hidden_);
    flags.add({"recursive,R", "", "list the whole tree"}, is_recursive_);
    flags.add({"human-readable,h", "", "show sizes as 1.5 MiB"}, rounds_sizes_);
    flags.add({"json", "", "print a JSON array, hidden names included"}, wants_json_);
  }

  Task<Result<int>> run(Invocation& invocation) override {
    if (invocation.operands.empty()) invocation.operands.emplace_back();  // the default directory
    return EntryCommand::run(invocation);
  }

 private:
  Task<Result<>> visit(Invocation& invocation, const std::string& path) override {
    CO_TRY_LET(top, co_await stat_remote(invocation.remote, path));
    if (top.type != msg::FileType::directory) {
      if (wants_json_) write_entry(json_, top);
      if (!wants_json_) show({describe(top, path)}, "");
      co_return {};
    }
    const msg::ListDirRequest request{.path = path, .depth = is_recursive_ ? 4096U : 1U};
    msg::ListDirResponse response;
    CO_TRY(co_await invocation.remote.call("/filesystem.Filesystem/ListDir", request, response));
    std::vector<Row> rows;
    for (const msg::EntryInfo& entry : response.entries) {
      const std::string name = is_recursive_ ? below(top.path, entry.path) : entry.name;
      if (wants_json_) {
        write_entry(json_, entry);
      } else if (shows_hidden_ || !contains("/" + name, "/.")) {
        rows.push_back(describe(entry, name));
      }
    }
    if (!wants_json_) show(rows, invocation.operands.size() > 1 ? path : "");
    co_return {};
  }

  static std::string below(std::string_view top, std::string_view path) {
    while (top.ends_with('/')) top.remove_suffix(1);
    if (path.starts_with(top)) path.remove_prefix(top.size());
    while (path.starts_with('/')) path.remove_prefix(1);
    return std::string(path);
  }

  Row describe(const msg::EntryInfo& entry, const std::string& name) const {
    if (!is_long_) return {name};
    const std::string size = rounds_sizes_ ? format_size(entry.size) : std::to_string(entry.size);
    const std::string target = entry.symlink_target ? " -> " + target_of(entry) : "";
    return {mode_letters(entry), entry.owner, entry.group, size, modified(entry), name + target};
  }

  void show(const std::vector<Row>& rows, std::string_view heading) {
    if (!heading.empty()) print(fmt::format("{}{}:\n", has_printed_ ? "\n" : "", printable(heading)));
    print(format_table(rows, "lllr"));
    has_printed_ = true;
  }

  bool is_long_ = false;
  bool shows_hidden_ = false;
  bool is_recursive_ = false;
  bool rounds_sizes_ = false;
  bool has_printed_ = false;
};

class Stat final : public EntryCommand {
 public:
  void add_flags(Flags& flags) override { flags.add({"json", "", "print a JSON array"}, wants_json_); }

 private:
  Task<Result<>> visit(Invocation& invocation, const std::string& path) override {
    CO_TRY_LET(entry, co_await stat_remote(invocation.remote, path));
    if (wants_json_) {
      write_entry(json_, entry);
      co_return {};
    }
    std::vector<Row> rows{{"Path:", entry.path}, {"Type:", std::string(kind_of(entry))}};
    if (entry.symlink_target) rows.push_back({"Target:", target_of(entry)});
    rows.push_back({"Size:", std::to_string(entry.size)});
    rows.push_back({"Mode:", fmt::format("{} ({})", mode_digits(entry), mode_letters(entry))});
    rows.push_back({"Owner:", fmt::format("{}:{}", entry.owner, entry.group)});
    rows.push_back({"Modified:", modified(entry)});
    for (const auto& [key, value] : entry.metadata) rows.push_back({"Metadata:", fmt::format("{}={}", key, value)});
    print((std::exchange(has_printed_, true) ? "\n" : "") + format_table(rows));
    co_return {};
  }

  bool has_printed_ = false;
};

}  // namespace

extern constexpr CommandInfo ls_command{
    .name = "ls",
    .operands = "[PATH...]",
    .most = CommandInfo::any,
    .summary = "List directories of the guest",
    .details = "Relative paths start at the user's home. With none, it lists the default working directory.\n",
    .examples =
        "envd ls -la /etc\n"
        "envd ls -R --json project\n",
    .make = make_command<Ls>,
};

extern constexpr CommandInfo stat_command{
    .name = "stat",
    .operands = "PATH...",
    .least = 1,
    .most = CommandInfo::any,
    .summary = "Describe files of the guest",
    .examples =
        "envd stat /etc/passwd\n"
        "envd stat --json out.bin | jq '.[0].size'\n",
    .make = make_command<Stat>,
};

}  // namespace envd::cli
