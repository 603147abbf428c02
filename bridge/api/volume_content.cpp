#include "bridge/api/volume_content.hpp"

#include <array>

#include "base/blocking.hpp"
#include "base/buffer.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/mounts/volume_files.hpp"
#include "rpc/errors.hpp"
#include "rpc/http/url.hpp"
#include "rpc/json_object.hpp"

namespace envd::bridge {
namespace {

using mounts::Attributes;
using mounts::FileInfo;
using mounts::VolumeFiles;

constexpr std::size_t largest_patch = 4096;

struct ContentCall {
  http::Exchange& exchange;
  mounts::Volume volume;
  http::Query query;
  std::string path;
};

// Runs `work(files, path)` on the thread pool. It may block while a guest holds the volume's quota lock.
template <class Work, class Outcome = std::invoke_result_t<Work, VolumeFiles&, const std::string&>>
Task<Outcome> on_files(const ContentCall& call, Work work) {
  auto job = [volume = call.volume, path = call.path, work = std::move(work)]() -> Outcome {
    TRY_LET(files, VolumeFiles::open(volume));
    return work(files, path);
  };
  return blocking(job, Lane::transfer);
}

Result<Attributes> to_attributes(std::optional<std::int64_t> uid, std::optional<std::int64_t> gid,
                                 std::optional<std::int64_t> mode) {
  for (const auto id : {uid.value_or(0), gid.value_or(0)}) {
    if (id < 0 || id >= mounts::unset_id)
      return fail(Code::invalid_argument, "uid and gid must be from 0 to 4294967294");
  }
  if (mode && (*mode < 0 || *mode > 01777)) {
    return fail(Code::invalid_argument,
                "mode must be from 0 to 0o1777, in decimal: a volume has no setuid or setgid bit");
  }
  return Attributes{
      {static_cast<uid_t>(uid.value_or(mounts::unset_id)), static_cast<gid_t>(gid.value_or(mounts::unset_id))}, mode};
}

Result<std::optional<std::int64_t>> read_number(const http::Query& query, std::string_view name) {
  const std::optional<std::int64_t> number = parse_integer<std::int64_t>(query.get(name));
  if (!number && !query.get(name).empty()) return fail(Code::invalid_argument, "{} must be a whole number", name);
  return number;
}

Result<Attributes> read_attributes(const http::Query& query) {
  TRY_LET(uid, read_number(query, "uid"));
  TRY_LET(gid, read_number(query, "gid"));
  TRY_LET(mode, read_number(query, "mode"));
  return to_attributes(uid, gid, mode);
}

Result<bool> read_force(const http::Query& query, bool otherwise) {
  const std::string text = to_lower(query.get("force"));
  if (text.empty()) return otherwise;
  if (text != "true" && text != "false") return fail(Code::invalid_argument, "force must be true or false");
  return text == "true";
}

std::string_view type_name(mode_t mode) {
  switch (mode & S_IFMT) {
    case S_IFREG: return "file";
    case S_IFDIR: return "directory";
    case S_IFLNK: return "symlink";
    default: return "unknown";
  }
}

struct FileView {
  std::string name;
  std::string type;
  std::string path;
  std::int64_t size;
  std::uint32_t mode, uid, gid;
  Timestamp accessed, modified, changed;
  std::string target;

  void describe(Fields& f) {
    f.add("name", name).add("type", type).add("path", path).add("size", size).add("mode", mode).add("uid", uid);
    f.add("gid", gid).add("atime", accessed).add("mtime", modified).add("ctime", changed).sparse("target", target);
  }
};

// Python's timestamp parser takes at most six fractional digits.
Timestamp to_microseconds(timespec time) {
  return {time.tv_sec, static_cast<std::int32_t>(time.tv_nsec / 1000 * 1000)};
}

FileView to_view(const FileInfo& info) {
  const struct stat& status = info.status;
  return {.name = info.path == "/" ? "/" : info.path.substr(info.path.rfind('/') + 1),
          .type = std::string(type_name(status.st_mode)),
          .path = info.path,
          .size = status.st_size,
          .mode = status.st_mode & ~S_IFMT,
          .uid = status.st_uid,
          .gid = status.st_gid,
          .accessed = to_microseconds(status.st_atim),
          .modified = to_microseconds(status.st_mtim),
          .changed = to_microseconds(status.st_ctim),
          .target = S_ISLNK(status.st_mode) ? info.target : ""};
}

Task<Result<>> respond_with(ContentCall& call, int status, Task<Result<FileInfo>> work) {
  CO_TRY_LET(info, co_await work);
  call.exchange.respond_json(status, to_plain_json(to_view(info)));
  co_return {};
}

Task<Result<>> get_path(ContentCall& call) {
  return respond_with(call, 200, on_files(call, std::mem_fn(&VolumeFiles::status)));
}

struct AttributesBody {
  std::optional<std::int64_t> uid;
  std::optional<std::int64_t> gid;
  std::optional<std::int64_t> mode;

  void describe(Fields& f) { f.add("uid", uid).add("gid", gid).add("mode", mode); }
};

Task<Result<>> update_path(ContentCall& call) {
  CO_TRY_LET(text, co_await call.exchange.read_whole_body(largest_patch));
  AttributesBody body;
  CO_TRY(from_plain_json(text, body));
  CO_TRY_LET(attributes, to_attributes(body.uid, body.gid, body.mode));
  const auto update = [attributes](VolumeFiles& files, const std::string& path) {
    return files.update(path, attributes);
  };
  co_return co_await respond_with(call, 200, on_files(call, update));
}

Task<Result<>> remove_path(ContentCall& call) {
  CO_TRY(co_await on_files(call, std::mem_fn(&VolumeFiles::remove)));
  call.exchange.respond(204);
  co_return {};
}

Task<Result<>> make_directory(ContentCall& call) {
  CO_TRY_LET(attributes, read_attributes(call.query));
  CO_TRY_LET(with_parents, read_force(call.query, false));
  const auto make = [attributes, with_parents](VolumeFiles& files, const std::string& path) {
    return files.make_directory(path, attributes, with_parents);
  };
  co_return co_await respond_with(call, 201, on_files(call, make));
}

Task<Result<>> list_directory(ContentCall& call) {
  CO_TRY_LET(given, read_number(call.query, "depth"));
  const std::int64_t depth = given.value_or(1);
  if (depth < 1) co_return fail(Code::invalid_argument, "depth must be 1 or more");
  const auto list = [depth](VolumeFiles& files, const std::string& path) -> Result<std::string> {
    TRY_LET(entries, files.list(path, depth));
    std::vector<FileView> views;
    views.reserve(entries.size());
    for (const FileInfo& info : entries) views.push_back(to_view(info));
    return to_plain_json(views);
  };
  CO_TRY_LET(body, co_await on_files(call, list));
  call.exchange.respond_json(200, body);
  co_return {};
}

Task<Result<>> download(ContentCall& call) {
  CO_TRY_LET(opened, co_await on_files(call, std::mem_fn(&VolumeFiles::open_to_read)));
  const auto file = std::make_shared<mounts::Entry>(std::move(opened));
  auto left = static_cast<std::uint64_t>(file->status.st_size);
  call.exchange.response_headers().set("Content-Type", "application/octet-stream");
  call.exchange.response_headers().set("X-Content-Type-Options", "nosniff");
  call.exchange.begin(200, left);
  while (left > 0 && call.exchange.request().method != "HEAD") {
    auto read = [file, size = std::min<std::uint64_t>(left, Buffer::transfer_size)]() -> Result<std::string> {
      std::string piece(size, '\0');
      const ssize_t count = ::read(file->fd.get(), piece.data(), piece.size());
      if (count <= 0) return os_error(count < 0 ? errno : EIO, "read");
      piece.resize(count);
      return piece;
    };
    CO_TRY_LET(piece, co_await blocking(read));
    CO_TRY(co_await call.exchange.write(piece));
    left -= piece.size();
  }
  call.exchange.finish();
  co_return {};
}

Task<Result<>> upload(ContentCall& call) {
  CO_TRY_LET(attributes, read_attributes(call.query));
  CO_TRY_LET(replaces, read_force(call.query, true));
  const Error too_large = os_error(ENOSPC, "the volume may hold {} bytes", call.volume.size_limit);
  if (call.exchange.body_size().value_or(0) > call.volume.size_limit) co_return too_large;
  auto start = [volume = call.volume, path = call.path] { return VolumeFiles::start_upload(volume, path); };
  CO_TRY_LET(started, co_await blocking(start));
  const auto file = std::make_shared<StagedFile>(std::move(started));
  for (std::uint64_t size = 0;;) {
    CO_TRY_LET(piece, co_await call.exchange.read_body());
    if (piece.empty()) break;
    size += piece.size();
    if (size > call.volume.size_limit) co_return too_large;
    auto write = [file, bytes = std::string(piece)] { return write_all(file->fd(), bytes); };
    CO_TRY(co_await blocking(write));
  }
  const auto publish = [file, attributes, replaces](VolumeFiles& files, const std::string& path) {
    return files.finish_upload(*file, path, attributes, replaces);
  };
  co_return co_await respond_with(call, 201, on_files(call, publish));
}

struct Route {
  std::string_view method;
  std::string_view resource;
  Task<Result<>> (*handler)(ContentCall&);
};

constexpr auto routes = std::to_array<Route>({
    {"GET", "file", download},
    {"PUT", "file", upload},
    {"GET", "dir", list_directory},
    {"POST", "dir", make_directory},
    {"GET", "path", get_path},
    {"PATCH", "path", update_path},
    {"DELETE", "path", remove_path},
});

// An unknown volume and a wrong token get the same error.
Result<mounts::Volume> authenticate(const http::RequestHead& request, const mounts::Volumes& volumes,
                                    std::string_view id) {
  TRY(volumes.check_offered());
  const auto [scheme, token] = cut(request.headers.get("Authorization"), ' ');
  const mounts::VolumePtr volume = volumes.authenticate(id, trim(token));
  if (volume && equals_ignoring_case(scheme, "Bearer")) return *volume;
  return fail(Code::unauthenticated, "the volume's token is missing or wrong; send it as Authorization: Bearer");
}

Task<Result<>> dispatch(http::Exchange& exchange, mounts::Volumes& volumes) {
  const http::RequestHead& request = exchange.request();
  const auto parts = cut(request.path().substr(volume_content_prefix.size()), '/');
  CO_TRY(co_await volumes.refresh());
  CO_TRY_LET(volume, authenticate(request, volumes, parts.first));
  exchange.trust();
  CO_TRY_LET(query, http::Query::parse(request.query()));
  ContentCall call{exchange, volume, query, std::string(query.get("path"))};
  const std::string_view method = request.method == "HEAD" ? std::string_view("GET") : request.method;
  for (const Route& route : routes) {
    if (route.method != method || route.resource != parts.second) continue;
    const Result<> outcome = co_await route.handler(call);
    if (outcome) co_return {};
    const Error error = outcome.error().with_context(fmt::format("'{}'", excerpt(call.path)));
    const int cause = error.os_error;
    const bool is_wrong_type = cause == ENOTDIR || cause == EISDIR || cause == ELOOP || cause == EINVAL;
    co_return is_wrong_type ? error.with_code(Code::invalid_argument) : error;
  }
  co_return fail(Code::unimplemented, "a volume has no {} /{}", request.method, excerpt(parts.second));
}

}  // namespace

Task<> serve_volume_content(http::Exchange& exchange, mounts::Volumes& volumes) {
  const Result<> outcome = co_await dispatch(exchange, volumes);
  if (outcome || exchange.status() != 0) co_return;
  const Error& error = outcome.error();
  if (error.code == Code::unauthenticated) exchange.response_headers().set("WWW-Authenticate", "Bearer");
  // Unlike in the rest of the API, the code is a string here.
  exchange.respond_json(
      rest_status(error),
      connect_error_body(error.os_error == ENOSPC ? error.with_code(Code::resource_exhausted) : error));
}

}  // namespace envd::bridge
