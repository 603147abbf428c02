#include "base/utf8.hpp"
#include "cli/entries.hpp"
#include "cli/stdio.hpp"
#include "rpc/connect/client.hpp"

namespace envd::cli {
namespace {

constexpr Duration longest_silence = 45s;

std::string_view name_of(msg::EventType type) {
  switch (type) {
    case msg::EventType::create: return "create";
    case msg::EventType::write: return "write";
    case msg::EventType::remove: return "remove";
    case msg::EventType::rename: return "rename";
    case msg::EventType::chmod: return "chmod";
    default: return "unknown";
  }
}

class Watch final : public PathCommand {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"recursive,r", "", "watch the whole tree"}, request_.recursive);
    flags.add({"network-mounts", "", "watch NFS, SMB or FUSE, which may miss changes"}, request_.allow_network_mounts);
    flags.add({"json", "", "print one JSON object a line"}, request_.include_entry);
  }

 private:
  Task<Result<>> visit(Invocation& invocation, const std::string& path) override {
    CO_TRY_LET(connection, co_await invocation.remote.connect());
    http::Headers headers = invocation.remote.headers();
    headers.add("Keepalive-Ping-Interval", std::to_string(longest_silence / 3s));
    rpc::ClientStream stream(*connection, "/filesystem.Filesystem/WatchDir", std::move(headers));
    request_.path = path;
    CO_TRY(co_await stream.send(request_));
    CO_TRY(co_await stream.finish());
    while (true) {
      msg::WatchDirResponse response;
      const auto has_more = co_await within(longest_silence, stream.next(response));
      if (!has_more) co_return fail(Code::deadline_exceeded, "the agent has stopped answering");
      if (!*has_more) co_return has_more->error();
      if (!**has_more) co_return fail(Code::canceled, "the agent ended the watch");
      if (response.start) note(fmt::format("Watching {}", path));
      if (response.filesystem) show(*response.filesystem);
    }
  }

  void show(const msg::FilesystemEvent& event) const {
    if (!request_.include_entry) {
      print(fmt::format("{:6}  {}\n", name_of(event.type), printable(event.name)));
      return;
    }
    std::string line;
    JsonWriter json(line, JsonWriter::Escape::non_ascii);
    json.begin_object().member("event", name_of(event.type)).member("name", event.name);
    if (event.entry) write_entry(json.key("entry"), *event.entry);
    json.end_object();
    print(line + "\n");
  }

  msg::WatchRequest request_;
};

}  // namespace

extern constexpr CommandInfo watch_command{
    .name = "watch",
    .operands = "DIRECTORY",
    .least = 1,
    .most = 1,
    .summary = "Print changes to a directory of the guest as they happen",
    .details =
        "Events are create, write, remove, rename (of the old name) and chmod. A line on stderr says when the\n"
        "watch has begun. It runs until it is interrupted.\n",
    .examples = "envd watch -r project\n",
    .make = make_command<Watch>,
};

}  // namespace envd::cli
