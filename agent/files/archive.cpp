// GET and POST /archive
#include "fs/archive.hpp"

#include "agent/files/convert.hpp"
#include "agent/files/handlers.hpp"
#include "agent/files/transfer.hpp"
#include "base/text.hpp"
#include "fs/path.hpp"
#include "rpc/http/parameters.hpp"

namespace envd::agent {

Task<Result<>> download_archive(Call& call) {
  CO_TRY_LET(caller, caller_named(call, call.query.get("username")));
  CO_TRY_LET(path, caller.expand(call.query.get("path")));
  const std::string compression = to_lower(trim(call.query.get("compress")));
  if (!compression.empty() && compression != "gzip" && compression != "none") {
    co_return fail(Code::invalid_argument, "compress must be gzip or none, not '{}'", compression);
  }
  fs::PackOptions options{.exclude = call.query.all("exclude"), .gzip = compression == "gzip"};

  const std::string_view name = fs::base_name(path);
  http::Headers about;
  about.add("Content-Type", options.gzip ? "application/gzip" : "application/x-tar");
  about.add("Content-Disposition",
            http::inline_disposition(fmt::format("{}.tar{}", name == "/" ? "root" : name, options.gzip ? ".gz" : "")));
  PipeJob job = [caller = std::move(caller), path = std::move(path),
                 options = std::move(options)](int pipe) -> Result<> {
    TRY(fs::pack(caller, path, pipe, options));
    return {};
  };
  co_return co_await answer_from_pipe(call.exchange, std::move(about), std::move(job));
}

Task<Result<>> upload_archive(Call& call) {
  CO_TRY_LET(caller, caller_named(call, call.query.get("username")));
  BodyJob job = [caller = std::move(caller), path = std::string(call.query.get("path"))](
                    fs::Input& body, const BodyProgress&) -> Result<std::string> {
    TRY_LET(totals, fs::unpack(caller, path, body));
    return fmt::format(R"({{"files":{},"bytes":{}}})", totals.files, totals.bytes);
  };
  co_return co_await answer_from_body(call.exchange, std::move(job));
}

}  // namespace envd::agent
