#include "bridge/shared/state_file.hpp"

namespace envd {

std::string write_state_file(MessageRef record) {
  return fmt::format(R"({{"version":{},{})"
                     "\n",
                     format_version, to_plain_json(record).substr(1));
}

Result<> read_state_file(std::string_view text, MessageRef record) {
  TRY_LET(file, JsonObject::parse(text));
  std::int64_t version = 0;
  TRY(file.require("version", version).status());
  if (version > format_version)
    return fail(Code::unimplemented, "its version is {}, and this bridge reads {}", version, format_version);
  return file.read(record).status();
}

}  // namespace envd
