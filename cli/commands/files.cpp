// `cat`, `mkdir`, `mv` and `rm`.
#include "cli/entries.hpp"
#include "cli/transfer.hpp"
#include "fs/path.hpp"

namespace envd::cli {
namespace {

class Cat final : public PathCommand {
  Task<Result<>> visit(Invocation& invocation, const std::string& path) override {
    return print_remote_file(invocation.remote, path);
  }
};

class Mkdir final : public PathCommand {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"parents,p", "", "no error if the directory exists"}, accepts_existing_);
  }

 private:
  Task<Result<>> visit(Invocation& invocation, const std::string& path) override {
    const msg::PathRequest request{path};
    const Empty response;
    Result<> made = co_await invocation.remote.call("/filesystem.Filesystem/MakeDir", request, response);
    if (made || made.error().code != Code::already_exists) co_return made;
    if (accepts_existing_) co_return {};
    invocation.advice = "Add -p if that is no error.";
    co_return made;
  }

  bool accepts_existing_ = false;
};

class Mv final : public PathCommand {
 public:
  Task<Result<int>> run(Invocation& invocation) override {
    destination_ = invocation.operands.back();
    invocation.operands.pop_back();
    CO_TRY_LET(existing, co_await find_remote(invocation.remote, destination_));
    goes_inside_ = existing ? existing->type == msg::FileType::directory : destination_.ends_with('/');
    if (!goes_inside_ && destination_.ends_with('/')) {
      invocation.advice = "Leave out the '/' to replace it.";
      co_return fail(Code::invalid_argument, "'{}' is not a directory", destination_);
    }
    if (!goes_inside_ && invocation.operands.size() > 1) {
      invocation.advice = "Several paths can only go into a directory. End a new one's name with '/'.";
      co_return fail(Code::invalid_argument, "'{}' is not a directory", destination_);
    }
    co_return co_await PathCommand::run(invocation);
  }

 private:
  Task<Result<>> visit(Invocation& invocation, const std::string& path) override {
    const msg::MoveRequest request{path,
                                   goes_inside_ ? fs::join_path(destination_, fs::base_name(path)) : destination_};
    const Empty response;
    co_return co_await invocation.remote.call("/filesystem.Filesystem/Move", request, response);
  }

  std::string destination_;
  bool goes_inside_ = false;
};

class Rm final : public PathCommand {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"recursive,r", "", "remove directories, with all that is in them"}, is_recursive_);
    flags.add({"R", "", ""}, is_recursive_);
    flags.add({"force,f", "", "no error if a path does not exist"}, accepts_missing_);
  }

 private:
  // The agent's Remove is always recursive and ignores a missing path, so rm's usual checks are made here.
  Task<Result<>> visit(Invocation& invocation, const std::string& path) override {
    if (const std::string_view last = fs::base_name(path); last == "." || last == "..") {
      invocation.advice = "Name the directory itself.";
      co_return fail(Code::invalid_argument, "refusing to remove '{}'", path);
    }
    const auto entry = co_await stat_remote(invocation.remote, path);
    if (!entry && accepts_missing_ && entry.error().code == Code::not_found) co_return {};
    if (!entry) co_return entry.error();
    if (path.ends_with('/') && entry->type != msg::FileType::directory) {
      invocation.advice = "Leave out the '/' to remove it all the same.";
      co_return fail(Code::invalid_argument, "'{}' is not a directory", path);
    }
    if (kind_of(*entry) == "directory" && !is_recursive_) {
      invocation.advice = "Add -r to remove it with all that is in it.";
      co_return fail(Code::invalid_argument, "'{}' is a directory", path);
    }
    const msg::PathRequest request{path};
    const Empty response;
    co_return co_await invocation.remote.call("/filesystem.Filesystem/Remove", request, response);
  }

  bool is_recursive_ = false;
  bool accepts_missing_ = false;
};

}  // namespace

extern constexpr CommandInfo cat_command{
    .name = "cat",
    .operands = "PATH...",
    .least = 1,
    .most = CommandInfo::any,
    .summary = "Print files of the guest",
    .examples = "envd cat /etc/os-release\n",
    .make = make_command<Cat>,
};

extern constexpr CommandInfo mkdir_command{
    .name = "mkdir",
    .operands = "PATH...",
    .least = 1,
    .most = CommandInfo::any,
    .summary = "Make directories in the guest, with their parents",
    .examples = "envd mkdir -p -u user project/build\n",
    .make = make_command<Mkdir>,
};

extern constexpr CommandInfo mv_command{
    .name = "mv",
    .operands = "SOURCE... DESTINATION",
    .least = 2,
    .most = CommandInfo::any,
    .summary = "Rename or move a file or folder of the guest",
    .details = "If DESTINATION is a directory, or ends in '/', the sources go inside it. Missing parents are made.\n",
    .examples =
        "envd mv draft.txt final.txt\n"
        "envd mv a.log b.log old/\n",
    .make = make_command<Mv>,
};

extern constexpr CommandInfo rm_command{
    .name = "rm",
    .operands = "PATH...",
    .least = 1,
    .most = CommandInfo::any,
    .summary = "Remove files of the guest",
    .examples =
        "envd rm out.log\n"
        "envd rm -rf project/build\n",
    .make = make_command<Rm>,
};

}  // namespace envd::cli
