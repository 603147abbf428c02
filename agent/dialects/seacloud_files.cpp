#include "agent/dialects/seacloud.hpp"
#include "agent/files/convert.hpp"
#include "agent/files/transfer.hpp"
#include "fs/upload.hpp"

namespace envd::agent::seacloud {
namespace {

struct NewFile {
  std::string path;
  std::string content;
  std::optional<std::string> data;
  std::optional<std::uint32_t> mode;
  void describe(Fields& f) {
    f.add(1, "path", path).add(2, "content", content).bytes(3, "data", data).add(4, "mode", mode);
  }
};

struct WrittenFile {
  std::string path;
  std::int64_t bytes_written = 0;
  void describe(Fields& f) { f.add(1, "path", path).add(2, "bytes_written", bytes_written); }
};

template <class File>
struct Batch {
  std::vector<File> files;
  void describe(Fields& f) { f.add(1, "files", files); }
};

Result<Batch<WrittenFile>> write_each(const fs::Caller& caller, const std::vector<NewFile>& files) {
  for (const NewFile& file : files) {
    if (file.path.empty()) return fail(Code::invalid_argument, "each file needs a path");
    if (file.mode > 0777U) return fail(Code::invalid_argument, "the mode of '{}' is over 511 (octal 777)", file.path);
  }
  Batch<WrittenFile> written;
  for (const NewFile& file : files) {
    const std::string& bytes = file.data ? *file.data : file.content;
    TRY_LET(path, fs::write_file(caller, file.path, bytes, {.mode = file.mode}));
    written.files.push_back({std::move(path), std::ssize(bytes)});
  }
  return written;
}

}  // namespace

Task<Result<>> write_file(Call& call) {
  CO_TRY_LET(caller, caller_named(call, call.query.get("username")));
  std::string path(call.query.get("path"));
  if (path.empty()) co_return fail(Code::invalid_argument, "the path query parameter is required");
  BodyJob job = [caller = std::move(caller), path = std::move(path)](
                    fs::Input& body, const BodyProgress& progress) -> Result<std::string> {
    const fs::UploadOptions options{.cancelled = &progress.cancelled};
    TRY_LET(upload, fs::Upload::begin(caller, path, options));
    TRY(upload.write(body));
    TRY(upload.commit());
    return std::string();
  };
  co_return co_await answer_from_body(call.exchange, std::move(job));
}

Task<Result<>> write_batch(Call& call) {
  CO_TRY_LET(caller, caller_named(call, call.query.get("username")));
  Batch<NewFile> batch;
  CO_TRY(co_await call.read_json(batch));
  auto job = [caller = std::move(caller), files = std::move(batch.files)] { return write_each(caller, files); };
  CO_TRY_LET(written, co_await blocking(job));
  call.respond_json(written);
  co_return {};
}

}  // namespace envd::agent::seacloud
