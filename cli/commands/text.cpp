// `edit`, `glob` and `grep`.
#include "base/text.hpp"

#include "base/utf8.hpp"
#include "cli/command.hpp"
#include "cli/grep_text.hpp"
#include "cli/listing.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

// Pages are large because the agent walks the tree from the start for each one.
constexpr std::uint32_t page_limit = 1 << 19;
constexpr std::uint32_t page_bytes = 1 << 20;

class TextCommand : public Command {
  Result<> check(const std::vector<std::string>& operands) override { return require_utf8(operands); }
};

// Returns grep's exit code: 1 if nothing was found.
int finish_search(const Invocation& invocation, bool has_found, std::int64_t unreadable) {
  if (unreadable > 0)
    note(fmt::format("envd {}: {} could not be read", invocation.name, format_count(unreadable, "path")));
  return has_found ? 0 : 1;
}

class Edit final : public TextCommand {
 public:
  void add_flags(Flags& flags) override { flags.add({"all,a", "", "replace every match"}, replaces_all_); }

  Task<Result<int>> run(Invocation& invocation) override {
    const auto& words = invocation.operands;
    const msg::EditRequest request{words[0], words[1], words[2], replaces_all_};
    msg::EditResponse response;
    const auto edited = co_await invocation.remote.call("/filesystem.Filesystem/Edit", request, response);
    if (!edited && edited.error().code == Code::failed_precondition) {
      invocation.advice = "OLD is old_string, and --all is replace_all. See the file with 'envd cat'.";
    }
    CO_TRY(edited);
    note(fmt::format("Replaced {}, from line {}", format_count(response.occurrences, "occurrence"), response.line));
    co_return 0;
  }

 private:
  bool replaces_all_ = false;
};

class Glob final : public TextCommand {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"no-ignore", "", "take no notice of .gitignore"}, request_.no_ignore);
  }

  Task<Result<int>> run(Invocation& invocation) override {
    request_.pattern = invocation.operands[0];
    if (invocation.operands.size() > 1) request_.path = invocation.operands[1];
    for (;;) {
      msg::GlobResponse page;
      CO_TRY(co_await invocation.remote.call("/filesystem.Filesystem/Glob", request_, page));
      for (const std::string& path : page.paths) print(printable(path) + '\n');
      if (page.next_offset <= request_.offset) co_return finish_search(invocation, page.total > 0, page.unreadable);
      request_.offset = page.next_offset;
    }
  }

 private:
  msg::GlobRequest request_{.limit = page_limit, .max_bytes = page_bytes};
};

class Grep final : public TextCommand {
 public:
  void add_flags(Flags& flags) override {
    const auto lines_into = [](std::uint32_t& first, std::uint32_t& second) {
      return [&first, &second](std::string_view text) -> Result<> {
        const auto count = parse_integer<std::uint32_t>(trim(text));
        if (!count) return fail(Code::invalid_argument, "'{}' is not a count of lines", text);
        first = second = *count;
        return {};
      };
    };
    flags.add({"ignore-case,i", "", "ignore letter case"}, request_.ignore_case);
    flags.add({"fixed-strings,F", "", "the pattern is plain text"}, request_.literal);
    flags.add({"multiline,U", "", "a match may span lines"}, request_.multiline);
    flags.add({"glob,g", "GLOB", "only these files, or with ! not these; repeatable"}, request_.globs);
    flags.add({"type,t", "TYPE", "only files of this type, such as py or rust"}, request_.type);
    flags.add({"no-ignore", "", "take no notice of .gitignore"}, request_.no_ignore);
    flags.add({"files-with-matches,l", "", "print only the files' names"}, wants_files_);
    flags.add({"count,c", "", "print each file's number of matching lines"}, wants_counts_);
    flags.add({"only-matching,o", "", "print each match, and not its line"}, request_.only_matching);
    flags.add({"line-number,n", "", ""}, always_on_);
    flags.add({"recursive,r", "", ""}, always_on_);
    flags.add({"after,A", "LINES", "context after a match"}, lines_into(request_.after, request_.after));
    flags.add({"before,B", "LINES", "context before a match"}, lines_into(request_.before, request_.before));
    flags.add({"context,C", "LINES", "context on both sides"}, lines_into(request_.before, request_.after));
  }

  Task<Result<int>> run(Invocation& invocation) override {
    request_.pattern = invocation.operands[0];
    if (invocation.operands.size() > 1) request_.path = invocation.operands[1];
    if (wants_counts_) request_.output = msg::GrepOutput::counts;
    if (wants_files_) request_.output = msg::GrepOutput::files;
    const bool shows_controls = is_terminal(STDOUT_FILENO);
    for (;;) {
      msg::GrepResponse page;
      const auto found = co_await invocation.remote.call("/filesystem.Filesystem/Grep", request_, page);
      if (!found && found.error().code == Code::failed_precondition) invocation.advice = "Name a text file.";
      if (!found && found.error().code == Code::invalid_argument) {  // a script must not take it for "no match"
        invocation.report(found.error());
        co_return exit_usage;
      }
      CO_TRY(found);
      std::string text;
      for (const std::string& line : grep_lines(request_, page, true))
        text += (shows_controls ? escaped(line) : line) + '\n';
      print(text);
      if (page.next_offset <= request_.offset) {
        co_return finish_search(invocation, request_.offset > 0 || !page.files.empty(), page.unreadable);
      }
      request_.offset = page.next_offset;
    }
  }

 private:
  // Escapes control characters other than tabs, which are common in source code and harmless.
  static std::string escaped(std::string_view line) {
    std::vector<std::string> parts;
    for (const std::string_view part : split(line, '\t')) parts.push_back(printable(part));
    return join(parts, "\t");
  }

  msg::GrepRequest request_{.limit = page_limit, .max_bytes = page_bytes};
  bool wants_files_ = false;
  bool wants_counts_ = false;
  bool always_on_ = false;  // for the flags that people type out of habit
};

}  // namespace

extern constexpr CommandInfo edit_command{
    .name = "edit",
    .operands = "PATH OLD NEW",
    .least = 3,
    .most = 3,
    .summary = "Replace an exact text in a file of the guest",
    .details =
        "If OLD matches nowhere, or several times without --all, nothing changes.\n"
        "Put -- before PATH if OLD or NEW starts with a dash.\n",
    .examples = "envd edit app/config.py 'DEBUG = True' 'DEBUG = False'\n",
    .make = make_command<Edit>,
};

extern constexpr CommandInfo glob_command{
    .name = "glob",
    .operands = "PATTERN [DIRECTORY]",
    .least = 1,
    .most = 2,
    .summary = "Find files of the guest by name",
    .details =
        "A pattern with no '/' matches at any depth. What git ignores is left out. Exits 1 if nothing is found.\n",
    .examples = "envd glob 'src/**/*.{ts,tsx}' project\n",
    .make = make_command<Glob>,
};

extern constexpr CommandInfo grep_command{
    .name = "grep",
    .operands = "PATTERN [PATH]",
    .least = 1,
    .most = 2,
    .summary = "Search the text of the guest's files",
    .details =
        "PATTERN is in RE2's syntax. Binary files, and what git ignores, are left out. Exits 1 if nothing is found.\n",
    .examples = "envd grep -t py -C 2 'def \\w+_handler' project\n",
    .make = make_command<Grep>,
};

}  // namespace envd::cli
