#include "cli/code_run.hpp"

#include "base/json_writer.hpp"
#include "base/line_splitter.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::cli {
namespace {

constexpr std::size_t longest_line = 64 << 20;
constexpr Duration longest_silence = 45s;  // the agent sends a line every 5 s

Task<Result<Connection>> post(Remote& remote, std::string_view path, std::string_view body) {
  http::RequestHead head = remote.request("POST", path);
  head.headers.add("Content-Type", "application/json");
  return remote.open(std::move(head), body);
}

Task<Result<Connection>> start(Remote& remote, const CodeRequest& request) {
  const auto& [code, language, context, variables] = request;
  std::string body;
  JsonWriter json(body);
  json.begin_object().member("code", code);
  json.member(context.empty() ? "language" : "context_id", context.empty() ? language : context);
  json.key("env_vars").begin_object();
  for (const auto& [name, value] : variables) json.member(name, value);
  json.end_object().end_object();
  auto answer = co_await post(remote, "/execute", body);
  if (answer || context.empty() || answer.error().status != 404) co_return answer;

  std::string creation;
  JsonWriter(creation).begin_object().member("name", context).member("language", language).end_object();
  auto created = co_await post(remote, "/contexts", creation);
  if (!created && created.error().status != 409) co_return created;  // 409: another client created it first
  co_return co_await post(remote, "/execute", body);
}

}  // namespace

Task<Result<int>> run_code(Remote& remote, const CodeRequest& request, const CodeListener& listener) {
  CO_TRY_LET(connection, co_await start(remote, request));
  int exit_code = 0;
  for (LineSplitter lines;;) {
    auto piece = co_await within(longest_silence, connection->read_body());
    if (!piece) co_return fail(Code::deadline_exceeded, "the agent has stopped answering");
    CO_TRY_LET(bytes, std::move(*piece));
    if (bytes.empty()) co_return fail(Code::data_loss, "the answer ended before the run did");
    while (const std::optional<std::string> text = lines.next(bytes)) {
      const std::string line = *text + "\n";
      CodeEvent event;
      CO_TRY(decode_json(line, event, 1024));
      CO_TRY(listener(event, line));
      if (event.type == "error") exit_code = 1;
      if (event.type == "end_of_execution") co_return event.exit_code.value_or(exit_code);
    }
    if (lines.held() > longest_line) co_return fail(Code::data_loss, "the agent sent a line with no end");
  }
}

}  // namespace envd::cli
