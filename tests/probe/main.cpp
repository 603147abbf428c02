// Lets the tests check the codecs and the route table against the files in rpc/spec.
//
//   codec-probe --messages | --routes
//   codec-probe       for each line "<message> <json|proto> <json|proto> <base64>", prints "ok <base64>" or "error
//   <why>"
#include <iostream>
#include <map>

#include "agent/code/routes.hpp"
#include "agent/route.hpp"
#include "base/base64.hpp"
#include "base/text.hpp"
#include "rpc/messages/filesystem.hpp"
#include "rpc/messages/process.hpp"
#include "rpc/messages/text.hpp"

using namespace envd;

namespace {

template <class T>
Result<std::string> recode(Codec from, Codec to, std::string_view input) {
  T message;
  TRY(decode(from, input, message));
  std::string output;
  encode(to, message, output);
  return output;
}

const std::map<std::string_view, Result<std::string> (*)(Codec, Codec, std::string_view)> messages{
    {"process.StartRequest", recode<msg::StartRequest>},
    {"process.StartResponse", recode<msg::EventResponse>},
    {"process.ConnectRequest", recode<msg::ConnectRequest>},
    {"process.ConnectResponse", recode<msg::EventResponse>},
    {"process.ListRequest", recode<Empty>},
    {"process.ListResponse", recode<msg::ListResponse>},
    {"process.UpdateRequest", recode<msg::UpdateRequest>},
    {"process.UpdateResponse", recode<Empty>},
    {"process.SendInputRequest", recode<msg::SendInputRequest>},
    {"process.SendInputResponse", recode<Empty>},
    {"process.StreamInputRequest", recode<msg::StreamInputRequest>},
    {"process.StreamInputResponse", recode<Empty>},
    {"process.SendSignalRequest", recode<msg::SendSignalRequest>},
    {"process.SendSignalResponse", recode<Empty>},
    {"process.CloseStdinRequest", recode<msg::CloseStdinRequest>},
    {"process.CloseStdinResponse", recode<Empty>},
    {"filesystem.StatRequest", recode<msg::PathRequest>},
    {"filesystem.StatResponse", recode<msg::EntryResponse>},
    {"filesystem.MakeDirRequest", recode<msg::PathRequest>},
    {"filesystem.MakeDirResponse", recode<msg::EntryResponse>},
    {"filesystem.MoveRequest", recode<msg::MoveRequest>},
    {"filesystem.MoveResponse", recode<msg::EntryResponse>},
    {"filesystem.RemoveRequest", recode<msg::PathRequest>},
    {"filesystem.RemoveResponse", recode<Empty>},
    {"filesystem.ListDirRequest", recode<msg::ListDirRequest>},
    {"filesystem.ListDirResponse", recode<msg::ListDirResponse>},
    {"filesystem.ReadLinesRequest", recode<msg::ReadLinesRequest>},
    {"filesystem.ReadLinesResponse", recode<msg::ReadLinesResponse>},
    {"filesystem.EditRequest", recode<msg::EditRequest>},
    {"filesystem.EditResponse", recode<msg::EditResponse>},
    {"filesystem.GlobRequest", recode<msg::GlobRequest>},
    {"filesystem.GlobResponse", recode<msg::GlobResponse>},
    {"filesystem.GrepRequest", recode<msg::GrepRequest>},
    {"filesystem.GrepResponse", recode<msg::GrepResponse>},
    {"filesystem.WatchDirRequest", recode<msg::WatchRequest>},
    {"filesystem.WatchDirResponse", recode<msg::WatchDirResponse>},
    {"filesystem.CreateWatcherRequest", recode<msg::WatchRequest>},
    {"filesystem.CreateWatcherResponse", recode<msg::WatcherId>},
    {"filesystem.GetWatcherEventsRequest", recode<msg::WatcherId>},
    {"filesystem.GetWatcherEventsResponse", recode<msg::GetWatcherEventsResponse>},
    {"filesystem.RemoveWatcherRequest", recode<msg::WatcherId>},
    {"filesystem.RemoveWatcherResponse", recode<Empty>},
};

Result<std::string> answer(std::string_view line) {
  auto parts = words(line);
  parts.resize(4);
  const auto recoder = messages.find(parts[0]);
  const auto input = from_base64(parts[3]);
  if (recoder == messages.end() || !input) return fail(Code::invalid_argument, "unknown message, or bad base64");
  const auto codec = [](std::string_view name) { return name == "json" ? Codec::json : Codec::proto; };
  return recoder->second(codec(parts[1]), codec(parts[2]), *input);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "--messages") {
    for (const auto& [name, recoder] : messages) std::cout << name << '\n';
  } else if (mode == "--routes") {
    for (const auto table : {agent::routes(), agent::code_routes()}) {
      for (const agent::Route& route : table) std::cout << route.method << ' ' << route.path << '\n';
    }
  } else {
    for (std::string line; std::getline(std::cin, line);) {
      const auto output = answer(line);
      std::cout << (output ? "ok " + to_base64(*output) : "error " + output.error().message) << '\n';
    }
  }
}
