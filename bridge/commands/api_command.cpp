#include "bridge/commands/api_command.hpp"

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/http/url.hpp"

namespace envd::bridge {

ApiCommand::ApiCommand() {
  remote.add_flags(flags);
  flags.add({"json", "", "print the API's objects"}, as_json);
}

Result<bool> ApiCommand::parse(Arguments arguments, std::string_view usage, std::size_t least, std::size_t most,
                               Flags::Operands where) {
  TRY_LET(given, parse_command(flags, arguments, usage, where));
  if (!given) return false;
  operands = std::move(*given);
  if (operands.size() > most)
    return fail(Code::invalid_argument, "{} takes no '{}'; usage: {}", cut(usage, ' ').first, operands[most], usage);
  if (operands.size() < least) return fail(Code::invalid_argument, "usage: {}", usage);
  return true;
}

void ApiCommand::print_answer(std::string_view json, std::vector<Row> rows) const {
  for (Row& row : rows) {
    for (std::string& cell : row) cell = cell.empty() ? "-" : printable(cell);
  }
  print(as_json ? printable_json(json) + "\n" : format_table(rows));
}

void ApiCommand::print_answer(std::string_view json, std::string_view word) const {
  print((as_json ? printable_json(json) : printable(word)) + "\n");
}

std::string sandbox_path(std::string_view id) { return "/sandboxes/" + http::percent_encode(id); }

Flags::Setter pair_into(StringMap& map) {
  return [&map](std::string_view text) -> Result<> {
    const auto [name, value] = cut(text, '=');
    if (name.empty() || name == text) return fail(Code::invalid_argument, "expected NAME=VALUE");
    map[std::string(name)] = value;
    return {};
  };
}

std::int64_t whole_seconds(Duration duration) { return std::chrono::ceil<std::chrono::seconds>(duration).count(); }

std::string spell_out(const StringMap& map) {
  std::vector<std::string> pairs;
  pairs.reserve(map.size());
  for (const auto& [name, value] : map) {
    pairs.push_back(fmt::format("{}={}", name, value.empty() || contains(value, " ") ? json_quote(value) : value));
  }
  return join(pairs, " ");
}

}  // namespace envd::bridge
