#include "bridge/api/uploads.hpp"

#include <sys/stat.h>

#include "base/blocking.hpp"
#include "base/secret.hpp"
#include "bridge/shared/staged_file.hpp"
#include "rpc/http/url.hpp"

namespace envd::bridge {
namespace {

constexpr Duration lifetime = 30min;
constexpr std::uint64_t largest_upload = 4ULL << 30;

Error too_large() {
  return fail(Code::resource_exhausted, "a step's files may take {} GiB", largest_upload >> 30).with_status(413);
}

Result<> publish(const StagedFile& file, const std::string& path) {
  if (::fsync(file.fd()) < 0 || ::rename(file.path().c_str(), path.c_str()) < 0)
    return os_error(errno, "store the upload");
  return {};
}

}  // namespace

std::string Uploads::permit(std::string path) {
  std::erase_if(permits_, [](const auto& entry) { return entry.second.expiry < Clock::now(); });
  std::string token = to_hex(random_bytes(32));
  permits_[sha256(token)] = {std::move(path), Clock::now() + lifetime};
  return token;
}

Task<bool> Uploads::renew(std::string path) {
  auto job = [path] { return ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0; };
  co_return co_await blocking(job);
}

Task<Result<>> Uploads::receive(http::Exchange& exchange) {
  CO_TRY_LET(query, http::Query::parse(exchange.request().query()));
  const auto permit = permits_.find(sha256(query.get("token")));
  if (permit == permits_.end() || permit->second.expiry < Clock::now()) {
    co_return fail(Code::permission_denied, "this link is wrong, or has expired; ask for another");
  }
  const std::string path = permit->second.path;
  exchange.trust();
  if (exchange.body_size().value_or(0) > largest_upload) co_return too_large();

  auto create = [folder = path.substr(0, path.rfind('/'))] { return StagedFile::create(folder); };
  CO_TRY_LET(created, co_await blocking(create));
  const auto file = std::make_shared<StagedFile>(std::move(created));
  for (std::uint64_t size = 0;;) {
    CO_TRY_LET(piece, co_await exchange.read_body());
    if (piece.empty()) break;
    size += piece.size();
    if (size > largest_upload) co_return too_large();
    auto write = [file, bytes = std::string(piece)] { return write_all(file->fd(), bytes); };
    CO_TRY(co_await blocking(write));
  }
  auto store = [file, path] { return publish(*file, path); };
  co_return co_await blocking(store);
}

}  // namespace envd::bridge
