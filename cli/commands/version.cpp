#include "base/version.hpp"

#include "base/json_writer.hpp"
#include "cli/command.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

class Version final : public Command {
 public:
  void add_flags(Flags& flags) override { flags.add({"json", "", "print a JSON object"}, wants_json_); }

  Task<Result<int>> run(Invocation&) override {
    std::string text;
    if (wants_json_) {
      JsonWriter json(text);
      json.begin_object()
          .member("version", product_version())
          .member("protocol_version", protocol_version)
          .end_object();
    } else {
      text = fmt::format("envd {} (E2B protocol {})", product_version(), protocol_version);
    }
    print(text + "\n");
    co_return 0;
  }

 private:
  bool wants_json_ = false;
};

}  // namespace

extern constexpr CommandInfo version_command{
    .name = "version",
    .kind = CommandInfo::Kind::local,
    .summary = "Print this program's version",
    .details = "'envd doctor' gives that of a running agent, and 'envd -version' the protocol's alone.\n",
    .examples = "envd version\n",
    .make = make_command<Version>,
};

}  // namespace envd::cli
