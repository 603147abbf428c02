// POST /files
#include "fs/upload.hpp"

#include <list>
#include <set>

#include "agent/files/convert.hpp"
#include "agent/files/handlers.hpp"
#include "agent/files/transfer.hpp"
#include "base/budget.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "fs/path.hpp"
#include "rpc/http/multipart.hpp"
#include "rpc/http/parameters.hpp"

namespace envd::agent {
namespace {

// Each holds two descriptors.
constexpr std::size_t most_staged_files = 256;
constexpr std::size_t most_files = 100'000;
constexpr std::size_t bytes_per_file = 128;  // in the table of targets and in the answer, besides its names

// The files of one request. None is put in place before the whole body has proved sound, unless there are too many
// to hold.
class Batch {
 public:
  Batch(const fs::Caller& caller, const fs::UploadOptions& options) : caller_(caller), options_(options) {
    json_.begin_array();
  }

  Result<fs::Upload*> add(std::string_view path) {
    if (targets_.size() == most_files) {
      return fail(Code::resource_exhausted, "one upload is limited to {} files; POST /archive is not", most_files);
    }
    if (staged_.size() == most_staged_files) TRY(commit());
    TRY_LET(upload, fs::Upload::begin(caller_, path, options_));
    TRY(charge_.add(bytes_per_file + upload.real_path().size() + 2 * upload.path().size(), "the names in this form"));
    if (!targets_.insert(upload.real_path()).second) {
      return fail(Code::invalid_argument, "more than one part is for '{}'", upload.path());
    }
    return &staged_.emplace_back(std::move(upload));
  }

  bool is_empty() const { return targets_.empty(); }

  Result<std::string> finish() {
    TRY(commit());
    json_.end_array();
    return std::move(answer_);
  }

 private:
  Result<> commit() {
    for (; !staged_.empty(); staged_.pop_front()) {
      fs::Upload& upload = staged_.front();
      TRY(upload.commit());
      json_.begin_object().member("name", fs::base_name(upload.path())).member("path", upload.path());
      json_.member("type", "file");
      if (!upload.stored_metadata().empty()) {
        json_.key("metadata").begin_object();
        for (const auto& [key, value] : upload.stored_metadata()) json_.member(key, value);
        json_.end_object();
      }
      json_.end_object();
    }
    return {};
  }

  const fs::Caller& caller_;
  const fs::UploadOptions& options_;
  std::list<fs::Upload> staged_;
  std::set<std::string> targets_;
  std::string answer_;
  Charge charge_;
  JsonWriter json_{answer_};
};

// Gives null for a part that is not a file.
Result<fs::Upload*> begin_part(Batch& batch, std::string_view disposition, const std::string& path) {
  if (http::header_parameter(disposition, "name") != "file") return static_cast<fs::Upload*>(nullptr);
  const std::string target = path.empty() ? http::form_file_name(disposition).value_or("") : path;
  if (target.empty()) return fail(Code::invalid_argument, "a file part has no filename, and the URL has no path");
  return batch.add(target);
}

Result<> receive_parts(Batch& batch, fs::Input& body, http::MultipartParser parser, const std::string& path) {
  using Kind = http::MultipartParser::Event::Kind;
  fs::Upload* current = nullptr;
  bool has_other_parts = false;
  while (true) {
    TRY_LET(event, parser.next());
    if (event.kind == Kind::end && has_other_parts && batch.is_empty()) {
      return fail(Code::invalid_argument, "no part of the form is named 'file'");
    }
    if (event.kind == Kind::end) return fs::drain(body);
    if (event.kind == Kind::need_more) {
      TRY_LET(piece, body.next());
      if (piece.empty()) return fail(Code::invalid_argument, "the multipart body ends before its closing boundary");
      parser.feed(piece);
    } else if (event.kind == Kind::part) {
      TRY_LET(begun, begin_part(batch, event.text, path));
      current = begun;
      has_other_parts |= !begun;
    } else if (current) {
      TRY(current->write(event.text));
    }
  }
}

Result<> receive_whole(Batch& batch, fs::Input& body, const std::string& path) {
  TRY_LET(upload, batch.add(path));
  return upload->write(body);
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

// Nothing for a body that is the file itself.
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

  BodyJob job = [caller = std::move(caller), options = std::move(options), parser = std::move(parser),
                 path = std::move(path)](fs::Input& body,
                                         const std::atomic<bool>& cancelled) mutable -> Result<std::string> {
    options.cancelled = &cancelled;
    Batch batch(caller, options);
    TRY(parser ? receive_parts(batch, body, std::move(*parser), path) : receive_whole(batch, body, path));
    return batch.finish();
  };
  auto outcome = co_await answer_from_body(call.exchange, std::move(job));
  if (!outcome && exclusive && outcome.error().os_error == EEXIST) outcome.error().status = 412;
  co_return outcome;
}

}  // namespace envd::agent
