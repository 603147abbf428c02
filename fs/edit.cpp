#include "fs/edit.hpp"

#include "fs/text_file.hpp"
#include "fs/upload.hpp"

namespace envd::fs {
namespace {

Result<std::string> read_whole(TextFile& file, Charge& charge) {
  TRY(charge.add(file.status().st_size, "an edit of this size"));
  std::string text(file.status().st_size, '\0');
  for (std::size_t filled = 0; filled < text.size();) {
    TRY_LET(got, file.read(std::span(text).subspan(filled)));
    if (got == 0) text.resize(filled);
    filled += got;
  }
  return text;
}

bool is_unchanged(const struct stat& before, const struct stat& now) {
  return is_same_file(before, now) && before.st_size == now.st_size && before.st_mtim.tv_sec == now.st_mtim.tv_sec &&
         before.st_mtim.tv_nsec == now.st_mtim.tv_nsec;
}

}  // namespace

Result<Edited> edit_file(const Caller& caller, std::string_view path, const Replacement& replacement) {
  TRY_LET(full, caller.expand(path));
  TRY_LET(place, resolve(caller, full, {.writes = true}));
  const PathLock turn(place.real_path);
  TRY_LET(file, TextFile::open(place));
  if (is_pseudo(filesystem_of(file.fd()))) {
    return fail(Code::invalid_argument, "'{}' is one of the kernel's files; write it whole", full);
  }
  Charge charge;
  TRY_LET(text, read_whole(file, charge));
  const auto replaced = replace_in(text, replacement, charge);
  if (!replaced) return replaced.error().with_context(fmt::format("'{}' is unchanged", full));

  const UploadOptions options{.keeps_owner = true, .metadata = read_metadata(file.fd())};
  TRY_LET(upload, Upload::begin(caller, full, options));
  TRY(upload.write(replaced->text));
  TRY_LET(now, place.status());
  if (upload.real_path() != place.real_path || !is_unchanged(file.status(), now)) {
    return fail(Code::aborted, "something else changed '{}' during the edit, which was not made", full);
  }
  TRY(upload.commit(turn));
  return Edited{std::move(full), replaced->occurrences, replaced->first_line};
}

}  // namespace envd::fs
