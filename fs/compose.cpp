#include "fs/compose.hpp"

#include "fs/download.hpp"
#include "fs/resolve.hpp"
#include "fs/upload.hpp"

namespace envd::fs {
namespace {

// Resolves the source without following a final link, so that the link is removed and not its target.
Result<Place> removable_name(const Caller& caller, std::string_view source) {
  TRY_LET(full, caller.expand(source));
  TRY_LET(place, resolve(caller, full, {.follow = false, .writes = true}));
  if (place.is_restricted()) TRY(place.check_remove());
  return std::move(place);
}

Error not_regular(std::string_view source) {
  return fail(Code::invalid_argument, "source '{}' is not a regular file", source);
}

Result<> check_source(const Caller& caller, std::string_view source, const Upload& upload) {
  if (source.empty()) return fail(Code::invalid_argument, "a source path is empty");
  TRY_LET(full, caller.expand(source));
  TRY_LET(place, resolve(caller, full));
  if (place.real_path == upload.real_path() || full == upload.path()) {
    return fail(Code::invalid_argument, "source '{}' is the destination", full);
  }
  TRY_LET(status, place.status());
  if (!S_ISREG(status.st_mode)) return not_regular(full);
  TRY(removable_name(caller, source));
  return {};
}

}  // namespace

Result<std::string> compose(const Caller& caller, const std::vector<std::string>& sources,
                            std::string_view destination) {
  // This call cannot be cancelled, so it must not wait on a FIFO.
  const std::atomic<bool> never_wait = true;
  const UploadOptions options{.cancelled = &never_wait};
  TRY_LET(upload, Upload::begin(caller, destination, options));
  for (const std::string& source : sources) TRY(check_source(caller, source, upload));
  for (const std::string& source : sources) {
    TRY_LET(part, Download::open(caller, source, 0));
    if (!part.size) return not_regular(part.path);
    TRY(upload.write(part.fd->get(), *part.size));
  }
  TRY(upload.commit());
  for (const std::string& source : sources) {
    if (const auto place = removable_name(caller, source)) std::ignore = place->remove();
  }
  return upload.path();
}

}  // namespace envd::fs
