// `read`, `write`, `edit`, `glob` and `grep`.
#include <array>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "cli/grep_text.hpp"
#include "cli/listing.hpp"
#include "cli/mcp/tool.hpp"

namespace envd::cli::mcp {
namespace {

// About 25,000 tokens, where clients begin to refuse a result.
constexpr std::uint32_t usual_bytes = 96 << 10;

// JSON escapes can make a text several times as long, so this halves `max_bytes` and retries until the result fits.
Task<Result<Answer>> ask_until_it_fits(Call& call, std::string_view method, MessageRef request,
                                       std::uint32_t& max_bytes, MessageRef response,
                                       std::function<std::string()> take_text) {
  for (max_bytes = usual_bytes; max_bytes >= 1024; max_bytes /= 2) {
    CO_TRY(co_await call.remote.call(method, request, response));
    Answer answer{take_text()};
    if (encoded_size(answer.text) <= largest_content) co_return answer;
  }
  co_return fail(Code::invalid_argument, "the sandbox's answer is too large");
}

constexpr const char* past_the_end = "There are no results at this offset.\n";

std::string unreadable_note(std::int64_t count) {
  return count > 0 ? fmt::format("[{} could not be read]\n", format_count(count, "path")) : "";
}

struct ReadArguments {
  std::optional<std::string> file_path;
  std::uint32_t offset = 0;
  std::uint32_t limit = 0;
  std::string pages;
  void describe(Fields& f) {
    f.add(1, "file_path", file_path).add(2, "offset", offset).add(3, "limit", limit).add(4, "pages", pages);
  }
};

std::string numbered(const msg::ReadLinesResponse& read) {
  if (read.total_lines == 0) return "[the file is empty]";
  if (read.text.empty()) return fmt::format("[the file has only {}]", format_count(read.total_lines, "line"));
  std::string text;
  auto number = static_cast<std::uint64_t>(read.start_line);
  for (std::string_view rest = read.text; !rest.empty(); rest = cut(rest, '\n').second) {
    text += fmt::format("{:6}\t{}\n", number++, cut(rest, '\n').first);
  }
  if (read.cut_offset > 0) {
    text += fmt::format("[this line is cut; for more of it, run: tail -c +{} {} | head -c 50000]\n",
                        static_cast<std::uint64_t>(read.cut_offset) + 1, shell_quote(read.path));
  }
  if (read.next_line > 0)
    text += fmt::format("[{} lines in all; go on with offset={}]\n", read.total_lines, read.next_line);
  return text;
}

std::string_view image_type(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return "image/png";
  if (bytes.starts_with("\xFF\xD8\xFF")) return "image/jpeg";
  if (bytes.starts_with("GIF8")) return "image/gif";
  return bytes.starts_with("RIFF") && bytes.size() > 12 && bytes.substr(8, 4) == "WEBP" ? "image/webp" : "";
}

// For a file that ReadLines refused as not text. Returns that error, `refusal`, if the file is no image either.
Task<Result<Answer>> read_image(Call& call, const std::string& path, Error refusal) {
  constexpr std::size_t largest = (largest_content - 1024) / 4 * 3;
  http::RequestHead head = call.remote.request("GET", "/files", http::Query().add("path", path));
  head.headers.add("Range", fmt::format("bytes=0-{}", largest));
  CO_TRY_LET(connection, co_await call.remote.open(std::move(head)));
  auto bytes = co_await connection->read_whole_body(largest + 1);
  if (bytes && bytes->starts_with("%PDF"))
    co_return fail(Code::invalid_argument, "this is a PDF; convert it with pdftotext");
  const std::string_view type = bytes ? image_type(*bytes) : "";
  if (type.empty()) co_return refusal;
  if (bytes->size() > largest) {
    co_return fail(Code::invalid_argument, "the image has more than {} KiB; read a smaller copy", largest >> 10);
  }
  Answer answer;
  answer.images.push_back({type, std::move(*bytes)});
  co_return answer;
}

Task<Result<Answer>> read(Call& call) {
  CO_TRY_LET(arguments, call.arguments<ReadArguments>());
  CO_TRY(require(arguments.file_path, "file_path"));
  if (!arguments.pages.empty())
    co_return fail(Code::invalid_argument, "pages is not supported; use pdftotext -f N -l N");
  CO_TRY_LET(path, co_await call.locate(*arguments.file_path));
  msg::ReadLinesRequest request{path, arguments.offset, arguments.limit};
  msg::ReadLinesResponse response;
  const auto take_text = [&response] { return numbered(std::exchange(response, {})); };
  auto answer = co_await ask_until_it_fits(call, "/filesystem.Filesystem/ReadLines", request, request.max_bytes,
                                           response, take_text);
  if (answer || answer.error().code != Code::failed_precondition) co_return answer;
  co_return co_await read_image(call, path, answer.error());
}

struct WriteArguments {
  std::optional<std::string> file_path;
  std::optional<std::string> content;
  void describe(Fields& f) { f.add(1, "file_path", file_path).add(2, "content", content); }
};

Task<Result<Answer>> write(Call& call) {
  CO_TRY_LET(arguments, call.arguments<WriteArguments>());
  CO_TRY(require(arguments.file_path, "file_path"));
  CO_TRY(require(arguments.content, "content"));
  const auto turn = co_await call.changing_files.lock();
  CO_TRY_LET(path, co_await call.locate(*arguments.file_path));
  CO_TRY(co_await call.write_file(path, *arguments.content));
  co_return Answer{
      fmt::format("Wrote {} to {}", format_count(std::ssize(*arguments.content), "byte"), path.substr(0, 4096))};
}

struct EditArguments {
  std::optional<std::string> file_path;
  std::optional<std::string> old_string;
  std::optional<std::string> new_string;
  bool replace_all = false;
  void describe(Fields& f) {
    f.add(1, "file_path", file_path).add(2, "old_string", old_string).add(3, "new_string", new_string);
    f.add(4, "replace_all", replace_all);
  }
};

Task<Result<Answer>> edit(Call& call) {
  CO_TRY_LET(arguments, call.arguments<EditArguments>());
  CO_TRY(require(arguments.file_path, "file_path"));
  CO_TRY(require(arguments.old_string, "old_string"));
  CO_TRY(require(arguments.new_string, "new_string"));
  const auto turn = co_await call.changing_files.lock();
  CO_TRY_LET(path, co_await call.locate(*arguments.file_path));
  const msg::EditRequest request{path, std::move(*arguments.old_string), std::move(*arguments.new_string),
                                 arguments.replace_all};
  msg::EditResponse response;
  CO_TRY(co_await call.remote.call("/filesystem.Filesystem/Edit", request, response));
  co_return Answer{fmt::format("Replaced {} in {}, from line {}", format_count(response.occurrences, "occurrence"),
                               response.path.substr(0, 4096), response.line)};
}

struct GlobArguments {
  std::optional<std::string> pattern;
  msg::GlobRequest request{.limit = 100};
  void describe(Fields& f) {
    f.add(1, "pattern", pattern).add(2, "path", request.path).add(3, "head_limit", request.limit);
    f.add(4, "offset", request.offset).add(5, "no_ignore", request.no_ignore);
  }
};

std::string listed(const msg::GlobRequest& request, const msg::GlobResponse& found) {
  std::string text;
  if (found.paths.empty()) text = found.total > 0 ? past_the_end : "No files found.\n";
  if (found.total == 0 && contains(request.pattern, "[")) text += "For a literal bracket, write \\[.\n";
  for (const std::string& path : found.paths) text += printable(path) + '\n';
  if (found.next_offset > 0) {
    text += fmt::format("[{} matches in all; go on with offset={}, or narrow the pattern]\n", found.total,
                        found.next_offset);
  }
  return text + unreadable_note(found.unreadable);
}

// For a head_limit of 0. The answer's size is the limit then.
constexpr std::uint32_t no_limit = 1 << 19;

Task<Result<Answer>> glob(Call& call) {
  CO_TRY_LET(arguments, call.arguments<GlobArguments>());
  CO_TRY(require(arguments.pattern, "pattern"));
  msg::GlobRequest& request = arguments.request;
  CO_TRY_LET(path, co_await call.locate(request.path));
  request.path = path;
  request.pattern = *arguments.pattern;
  if (request.limit == 0) request.limit = no_limit;
  msg::GlobResponse response;
  const auto take_text = [&] { return listed(request, std::exchange(response, {})); };
  co_return co_await ask_until_it_fits(call, "/filesystem.Filesystem/Glob", request, request.max_bytes, response,
                                       take_text);
}

struct GrepArguments {
  std::optional<std::string> pattern;
  std::string glob;
  std::string output_mode = "files_with_matches";
  bool has_numbers = true;
  std::uint32_t context = 0;
  msg::GrepRequest request{.limit = 250};
  void describe(Fields& f) {
    f.add(1, "pattern", pattern).add(2, "path", request.path).add(3, "glob", glob).add(4, "type", request.type);
    f.add(5, "output_mode", output_mode).add(6, "-i", request.ignore_case).add(7, "-n", has_numbers);
    f.add(8, "-o", request.only_matching)
        .add(9, "-A", request.after)
        .add(10, "-B", request.before)
        .add(11, "-C", context);
    f.add(12, "multiline", request.multiline).add(13, "head_limit", request.limit).add(14, "offset", request.offset);
    f.add(15, "no_ignore", request.no_ignore).add(16, "context", context);
  }
};

Result<msg::GrepOutput> output_named(std::string_view name) {
  if (equals_ignoring_case(trim(name), "content")) return msg::GrepOutput::lines;
  if (equals_ignoring_case(trim(name), "files_with_matches")) return msg::GrepOutput::files;
  if (equals_ignoring_case(trim(name), "count")) return msg::GrepOutput::counts;
  return fail(Code::invalid_argument, "output_mode must be content, files_with_matches or count");
}

// Splits at commas and spaces outside braces. Inside braces, a space after a comma is dropped.
std::vector<std::string> split_globs(std::string_view text) {
  std::vector<std::string> globs(1);
  int depth = 0;
  for (const char c : text) {
    depth += (c == '{') - (c == '}');
    if (depth <= 0 && (c == ',' || c == ' ')) {
      globs.emplace_back();
    } else if (c != ' ' || !globs.back().ends_with(',')) {
      globs.back() += c;
    }
  }
  return globs;
}

std::string_view why_none(const msg::GrepRequest& request, const msg::GrepResponse& found) {
  if (request.offset > 0) return past_the_end;
  if (found.searched == 0) {
    return "No file was searched. A glob is relative to path, and what .gitignore lists needs no_ignore.\n";
  }
  const bool may_span_lines = !request.multiline && contains(request.pattern, "\\n");
  return may_span_lines ? "No matches. To match \\n, set multiline.\n" : "No matches.\n";
}

std::string listed(const GrepArguments& arguments, const msg::GrepResponse& found) {
  const msg::GrepRequest& request = arguments.request;
  std::string text;
  for (const std::string& line : grep_lines(request, found, arguments.has_numbers)) text += line + '\n';
  if (text.empty()) text = why_none(request, found);
  if (found.next_offset > 0)
    text += fmt::format("[there are more; go on with offset={}, or narrow the search]\n", found.next_offset);
  return text + unreadable_note(found.unreadable);
}

Task<Result<Answer>> grep(Call& call) {
  CO_TRY_LET(arguments, call.arguments<GrepArguments>());
  CO_TRY(require(arguments.pattern, "pattern"));
  msg::GrepRequest& request = arguments.request;
  CO_TRY_LET(output, output_named(arguments.output_mode));
  CO_TRY_LET(path, co_await call.locate(request.path));
  request.output = output;
  request.path = path;
  request.pattern = *arguments.pattern;
  request.globs = split_globs(arguments.glob);
  if (request.before == 0) request.before = arguments.context;
  if (request.after == 0) request.after = arguments.context;
  if (request.limit == 0) request.limit = no_limit;
  msg::GrepResponse response;
  const auto take_text = [&] { return listed(arguments, std::exchange(response, {})); };
  co_return co_await ask_until_it_fits(call, "/filesystem.Filesystem/Grep", request, request.max_bytes, response,
                                       take_text);
}

constexpr Parameter file_path{"file_path", "string", "The file, best as an absolute path.", true};
constexpr Parameter page_offset{"offset", "integer", "How many results to pass over."};
constexpr Parameter no_ignore{"no_ignore", "boolean", "Include what .gitignore leaves out."};

constexpr auto read_parameters = std::to_array<Parameter>({
    file_path,
    {"offset", "integer", "The line to start at; the first is 1."},
    {"limit", "integer", "How many lines; 2000 by default."},
});

constexpr auto write_parameters = std::to_array<Parameter>({file_path, {"content", "string", "Its whole text.", true}});

constexpr auto edit_parameters = std::to_array<Parameter>({
    file_path,
    {"old_string", "string", "The exact text to replace, with its indentation and without line numbers.", true},
    {"new_string", "string", "What to put there.", true},
    {"replace_all", "boolean", "Replace every match."},
});

constexpr auto glob_parameters = std::to_array<Parameter>({
    {"pattern", "string",
     "Such as src/**/*.{ts,tsx}. With no slash it matches at any depth, and ./*.md only at the top.", true},
    {"path", "string", "The directory to search; by default the working directory."},
    {"head_limit", "integer", "At most this many; 100 by default, 0 for as many as fit."},
    page_offset,
    no_ignore,
});

constexpr auto grep_parameters = std::to_array<Parameter>({
    {"pattern", "string", "A regular expression, as ripgrep's: no look-around or back-references.", true},
    {"path", "string", "A file or directory; by default the working directory."},
    {"glob", "string",
     "Only these files, as in *.{ts,tsx}; with ! not these. Relative to path; separate several by commas."},
    {"type", "string", "Only files of this type, such as js, py, rust or go."},
    {"output_mode", "string", "files_with_matches (the default), content or count."},
    {"-i", "boolean", "Ignore letter case."},
    {"-n", "boolean", "Show line numbers in content; true by default."},
    {"-o", "boolean", "Show only the matching parts of content."},
    {"-A", "integer", "Lines of content after each match."},
    {"-B", "integer", "Lines of content before each match."},
    {"-C", "integer", "Lines of content on both sides."},
    {"multiline", "boolean", "Let a match span lines, and . match their ends."},
    {"head_limit", "integer", "At most this many matching lines or files; 250 by default, 0 for as many as fit."},
    page_offset,
    no_ignore,
});

}  // namespace

constexpr Tool read_tool{"read", "Reads a text file, with line numbers, or shows an image.", read_parameters, true,
                         read};
constexpr Tool write_tool{"write", "Makes or replaces a file, and any missing directories.", write_parameters, false,
                          write};
constexpr Tool edit_tool{
    "edit", "Replaces an exact text in a file. It must match once, unless replace_all is set, or nothing changes.",
    edit_parameters, false, edit};
constexpr Tool glob_tool{
    "glob", "Finds files by name, in order of path, or directories if the pattern ends in a slash. Follows .gitignore.",
    glob_parameters, true, glob};
constexpr Tool grep_tool{"grep", "Searches the text of files. Follows .gitignore, and skips binary files.",
                         grep_parameters, true, grep};

}  // namespace envd::cli::mcp
