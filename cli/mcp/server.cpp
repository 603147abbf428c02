#include "cli/mcp/server.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "base/line_splitter.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "base/version.hpp"
#include "cli/mcp/tool.hpp"
#include "cli/stdio.hpp"

namespace envd::cli::mcp {
namespace {

constexpr std::size_t largest_request = 64 << 20;
constexpr std::size_t longest_id = 256;
constexpr Duration clean_up_timeout = 1500ms;  // clients send SIGKILL after about two seconds

// Protocol versions, newest first. The first has no handshake: each request names it, and `server/discover` lists the
// supported versions.
constexpr std::array<std::string_view, 5> versions{"2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26",
                                                   "2024-11-05"};
constexpr std::array tools{&bash_tool, &read_tool, &write_tool, &edit_tool, &glob_tool, &grep_tool, &run_code_tool};
constexpr std::string_view instructions =
    "These tools act in a Linux sandbox, not on the user's machine. Relative paths start in the directory where bash "
    "starts.";

enum class RpcError { parse = -32700, invalid_request = -32600, no_such_method = -32601, invalid_params = -32602 };

// JSON-RPC lets an id be a string or a number.
template <class Id>
struct Request {
  struct Params {
    std::string name;
    std::string protocol_version;
    std::optional<Id> request_id;
    void describe(Fields& f) {
      f.add(1, "name", name).add(2, "protocol_version", protocol_version).add(3, "request_id", request_id);
    }
  };
  std::optional<Id> id;
  std::string method;
  Params params;
  void describe(Fields& f) { f.add(1, "id", id).add(2, "method", method).add(3, "params", params); }
};

// Decodes a request whose ids have type Id, and returns it with each id as JSON text.
template <class Id>
Result<Request<std::string>> decode_with(std::string_view line) {
  const auto as_json = [](const std::optional<Id>& id) -> std::optional<std::string> {
    std::string text;
    if (id) JsonWriter(text).value(*id);
    return id ? std::optional(text) : std::nullopt;
  };
  Request<Id> request;
  TRY(decode_json(line, request));
  const auto& [name, protocol_version, request_id] = request.params;
  return Request<std::string>{as_json(request.id), request.method, {name, protocol_version, as_json(request_id)}};
}

// JavaScript writes a lone surrogate as an escape. The JSON parser would reject that, and we would lose the request id.
void replace_lone_surrogates(std::string& json) {
  const auto half_at = [&json](std::size_t at) {
    const bool is_escape = at + 6 <= json.size() && json.compare(at, 2, "\\u") == 0;
    return is_escape ? parse_integer<unsigned>(json.substr(at + 2, 4), 16).value_or(0) & 0xFC00 : 0;
  };
  for (std::size_t at = 0; (at = json.find('\\', at)) != std::string::npos; at += 2) {
    if (half_at(at) == 0xD800 && half_at(at + 6) == 0xDC00) {
      at += 6;
    } else if (half_at(at) == 0xD800 || half_at(at) == 0xDC00) {
      json.replace(at + 2, 4, "fffd");
    }
  }
}

void write_tool_list(JsonWriter& json) {
  json.key("tools").begin_array();
  for (const Tool* tool : tools) {
    json.begin_object().member("name", tool->name).member("description", tool->description);
    json.key("inputSchema").begin_object().member("type", "object").key("properties").begin_object();
    for (const Parameter& parameter : tool->parameters) {
      json.key(parameter.name).begin_object().member("type", parameter.type);
      json.member("description", parameter.description).end_object();
    }
    json.end_object().key("required").begin_array();
    for (const Parameter& parameter : tool->parameters) {
      if (parameter.is_required) json.value(parameter.name);
    }
    json.end_array().end_object();
    json.key("annotations").begin_object().member("readOnlyHint", tool->is_read_only).end_object().end_object();
  }
  json.end_array();
}

void write_server_info(JsonWriter& json, std::string_view key) {
  json.key(key).begin_object().member("name", "envd").member("version", product_version()).end_object();
}

void write_capabilities(JsonWriter& json) {
  json.key("capabilities").raw(R"({"tools":{}})").member("instructions", instructions);
}

void allow_caching(JsonWriter& json) { json.member("cacheScope", "public").member("ttlMs", 3'600'000); }

void reply(std::string_view id, const std::function<void(JsonWriter&)>& write_result) {
  std::string line;
  JsonWriter json(line);
  json.begin_object().member("jsonrpc", "2.0").key("id").raw(id);
  write_result(json.key("result").begin_object().member("resultType", "complete"));
  json.end_object().end_object();
  // Ignore write errors: a client that no longer reads has closed our stdin too, and running calls must still be
  // stopped.
  std::ignore = write_now(STDOUT_FILENO, line + '\n');
}

void refuse(std::string_view id, RpcError code, std::string_view message) {
  std::string line;
  JsonWriter json(line);
  json.begin_object().member("jsonrpc", "2.0").key("id").raw(id).key("error").begin_object();
  json.member("code", static_cast<int>(code)).member("message", message).end_object().end_object();
  std::ignore = write_now(STDOUT_FILENO, line + '\n');
}

Answer failure(const Error& error) {
  std::string text = error.message.substr(0, 4096);
  if (error.status == 0 && error.code != Code::invalid_argument) text = "cannot reach the sandbox: " + text;
  if (error.code == Code::unimplemented) text += "; this sandbox's agent is too old for this tool, so use bash";
  return {.text = std::move(text), .is_error = true};
}

class Server {
 public:
  explicit Server(Remote& remote) : remote_(remote) {}

  Task<Result<>> read_requests() {
    for (LineSplitter lines;;) {
      CO_TRY_LET(piece, co_await read_from(STDIN_FILENO));
      if (piece.empty()) break;
      std::string_view rest = piece;
      while (std::optional<std::string> line = lines.next(rest)) handle(std::move(*line));
      if (lines.held() > largest_request) {
        co_return fail(Code::invalid_argument, "a request has more than {} MiB", largest_request >> 20);
      }
    }
    co_return {};
  }

  Task<> stop() {
    calls_.cancel();
    co_await within(clean_up_timeout, clean_ups_.until_empty());
  }

 private:
  void handle(std::string line) {
    if (trim(line).empty()) return;
    replace_lone_surrogates(line);
    auto request = decode_with<std::string>(line);
    if (!request) request = decode_with<std::int64_t>(line);
    if (!request) {
      refuse("null", RpcError::parse, request.error().message);
    } else if (request->method == "notifications/cancelled") {
      if (const auto call = cancellations_.find(request->params.request_id.value_or(""));
          call != cancellations_.end()) {
        call->second.notify();
      }
    } else if (request->id && (request->id->size() > longest_id || cancellations_.contains(*request->id))) {
      refuse("null", RpcError::invalid_request, "the id is too long, or in use");
    } else if (request->id) {
      dispatch(*request->id, *request, std::move(line));
    }
  }

  void dispatch(const std::string& id, const Request<std::string>& request, std::string line) {
    if (request.method == "initialize") {
      const auto* known = std::find(versions.begin() + 1, versions.end(), request.params.protocol_version);
      reply(id, [&](JsonWriter& json) {
        write_capabilities(json.member("protocolVersion", known == versions.end() ? versions[1] : *known));
        write_server_info(json, "serverInfo");
      });
    } else if (request.method == "server/discover") {
      reply(id, [](JsonWriter& json) {
        json.key("supportedVersions").begin_array();
        for (const std::string_view each : versions) json.value(each);
        write_capabilities(json.end_array());
        write_server_info(json.key("_meta").begin_object(), "io.modelcontextprotocol/serverInfo");
        allow_caching(json.end_object());
      });
    } else if (request.method == "tools/list") {
      reply(id, [](JsonWriter& json) {
        write_tool_list(json);
        allow_caching(json);
      });
    } else if (request.method == "ping") {
      reply(id, [](JsonWriter&) {});
    } else if (request.method != "tools/call") {
      refuse(id, RpcError::no_such_method, fmt::format("there is no method '{}'", excerpt(request.method)));
    } else if (const auto* tool = std::ranges::find(tools, request.params.name, &Tool::name); tool != tools.end()) {
      calls_.spawn(call_tool(id, **tool, std::move(line)));
    } else {
      refuse(id, RpcError::invalid_params, fmt::format("there is no tool '{}'", excerpt(request.params.name)));
    }
  }

  // A call that was cancelled gets no answer.
  Task<> call_tool(std::string id, const Tool& tool, std::string request) {
    Call call{remote_, clean_ups_, changing_files_, std::move(request)};
    const auto outcome = co_await unless(cancellations_[id].next(), tool.run(call));
    cancellations_.erase(id);
    if (!outcome) co_return;
    const Answer answer = *outcome ? **outcome : failure(outcome->error());
    reply(id, [&](JsonWriter& json) { write_answer(json, answer); });
  }

  Remote& remote_;
  std::map<std::string, Event> cancellations_;  // by id
  Mutex changing_files_;
  TaskGroup clean_ups_;
  TaskGroup calls_;
};

Task<> until_signal(Signals& signals) { co_await signals.next(); }

}  // namespace

Task<Result<>> serve(Remote& remote) {
  Signals signals({SIGINT, SIGTERM, SIGHUP});
  Server server(remote);
  auto outcome = co_await unless(until_signal(signals), server.read_requests());
  co_await server.stop();
  co_return outcome.value_or(Result<>());
}

}  // namespace envd::cli::mcp
