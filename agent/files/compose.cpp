// POST /files/compose
#include "fs/compose.hpp"

#include "agent/files/convert.hpp"
#include "agent/files/handlers.hpp"
#include "base/blocking.hpp"
#include "fs/path.hpp"

namespace envd::agent {
namespace {

struct ComposeRequest {
  std::vector<std::string> source_paths;
  std::string destination;
  std::string username;
  void describe(Fields& f) {
    f.add(1, "source_paths", source_paths).add(2, "destination", destination).add(3, "username", username);
  }
};

struct Composed {
  std::string name;
  std::string path;
  std::string type = "file";
  void describe(Fields& f) { f.add(1, "name", name).add(2, "path", path).add(3, "type", type); }
};

}  // namespace

Task<Result<>> compose_files(Call& call) {
  ComposeRequest request;
  CO_TRY(co_await call.read_json(request));
  if (request.source_paths.empty()) co_return fail(Code::invalid_argument, "source_paths must name at least one file");
  if (request.destination.empty()) co_return fail(Code::invalid_argument, "destination is required");
  CO_TRY_LET(caller, caller_named(call, request.username.empty() ? call.query.get("username") : request.username));
  auto job = [caller = std::move(caller), request = std::move(request)] {
    return fs::compose(caller, request.source_paths, request.destination);
  };
  CO_TRY_LET(path, co_await blocking(job));
  call.respond_json(Composed{std::string(fs::base_name(path)), path});
  co_return {};
}

}  // namespace envd::agent
