// POST /files
#include "agent/files/convert.hpp"
#include "agent/files/handlers.hpp"
#include "agent/files/receiver.hpp"
#include "agent/resumable.hpp"
#include "base/text.hpp"

namespace envd::agent {
namespace {

Task<> stay_suspended(Call& call, const Receiver& receiver) {
  const Resumable resumable(call, [&receiver] { return receiver.save(); });
  co_await handover::until_unpaused();
}

Result<fs::UploadOptions> options_of(const http::Headers& headers, const http::Query& query) {
  fs::UploadOptions options{.exclusive = headers.get("If-None-Match") == "*"};
  if (const std::string_view mode = trim(query.get("mode")); !mode.empty()) {
    options.mode = parse_integer<mode_t>(mode.starts_with("0o") ? mode.substr(2) : mode, 8);
    if (!options.mode || *options.mode > 0777) return fail(Code::invalid_argument, "mode must be octal, from 0 to 777");
  }
  constexpr std::string_view prefix = "x-metadata-";
  for (const auto& [name, value] : headers) {
    const std::string key = to_lower(name);
    if (key.starts_with(prefix)) options.metadata.try_emplace(key.substr(prefix.size()), value);
  }
  TRY(fs::validate_metadata(options.metadata));
  return options;
}

// Returns nullopt if the body is the file itself.
Result<std::optional<http::MultipartParser>> parser_for(std::string_view content_type, std::string_view path) {
  const std::string type = http::media_type(content_type);
  if (type == "multipart/form-data") {
    TRY_LET(parser, http::MultipartParser::create(content_type));
    return std::optional(std::move(parser));
  }
  if (type != "application/octet-stream") {
    return fail(Code::invalid_argument,
                "Content-Type must be application/octet-stream or multipart/form-data, not '{}'", type);
  }
  if (path.empty()) return fail(Code::invalid_argument, "the path query parameter is required");
  return std::optional<http::MultipartParser>();
}

}  // namespace

Task<Result<>> upload_files(Call& call) {
  const http::Headers& headers = call.exchange.request().headers;
  CO_TRY_LET(caller, caller_named(call, call.query.get("username")));
  CO_TRY_LET(options, options_of(headers, call.query));
  std::string path(call.query.get("path"));
  CO_TRY_LET(parser, parser_for(headers.get("Content-Type"), path));
  const bool exclusive = options.exclusive;

  const auto receiver =
      std::make_shared<Receiver>(std::move(caller), std::move(options), std::move(path), std::move(parser));
  if (call.exchange.resumed) {
    CO_TRY_LET(saved, resumed_state<Receiver::State>(call));
    receiver->adopt(std::move(saved));
  }
  BodyJob job = [receiver](fs::Input& body, const BodyProgress& progress) { return receiver->receive(body, progress); };
  WhileSuspended while_suspended = [&call, &receiver] { return stay_suspended(call, *receiver); };
  auto outcome = co_await answer_from_body(call.exchange, std::move(job), std::move(while_suspended));
  if (!outcome && exclusive && outcome.error().os_error == EEXIST) outcome.error().status = 412;
  co_return outcome;
}

}  // namespace envd::agent
