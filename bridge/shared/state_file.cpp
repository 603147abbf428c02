#include "bridge/shared/state_file.hpp"

namespace envd {
namespace {

struct Header {
  std::int64_t version = format_version;

  void describe(Fields& f) { f.required("version", version); }
};

}  // namespace

std::string write_state_file(MessageRef record) { return to_plain_json(Merged{Header(), record}) + "\n"; }

Result<> read_state_file(std::string_view text, MessageRef record) {
  TRY_LET(file, JsonObject::parse(text));
  Header header;
  TRY(file.read(header).status());
  if (header.version > format_version)
    return fail(Code::unimplemented, "its version is {}, and this bridge reads {}", header.version, format_version);
  return file.read(record).status();
}

}  // namespace envd
