#include "agent/files/convert.hpp"

#include "agent/dialects/seacloud.hpp"
#include "fs/path.hpp"

namespace envd::agent {
namespace {

Result<fs::Caller> caller_for(const Agent& agent, Result<User> user) {
  TRY(user);
  return fs::Caller{.owner = {user->uid, user->gid},
                    .home = std::move(user->home),
                    .workdir = agent.sandbox.default_workdir,
                    .roots = agent.fs_roots};
}

msg::FileType to_message(fs::Kind kind) {
  switch (kind) {
    case fs::Kind::file: return msg::FileType::file;
    case fs::Kind::directory: return msg::FileType::directory;
    case fs::Kind::other: break;
  }
  return msg::FileType::unspecified;
}

msg::EventType to_message(fs::Change change) {
  switch (change) {
    case fs::Change::create: return msg::EventType::create;
    case fs::Change::write: return msg::EventType::write;
    case fs::Change::remove: return msg::EventType::remove;
    case fs::Change::rename: return msg::EventType::rename;
    case fs::Change::chmod: return msg::EventType::chmod;
  }
  return msg::EventType::unspecified;
}

}  // namespace

Result<fs::Caller> caller_of(const Call& call) { return caller_for(call.agent, call.user()); }

Result<fs::Caller> caller_named(const Call& call, std::string_view username) {
  return caller_for(call.agent,
                    call.agent.sandbox.find_user(username.empty() ? seacloud::implied_user(call) : username));
}

msg::EntryInfo to_message(fs::Entry entry) {
  const bool is_link = entry.link_target.has_value();
  std::string name(fs::base_name(entry.path));
  return {.name = std::move(name),
          .type = to_message(entry.kind),
          .path = std::move(entry.path),
          .size = entry.size,
          .mode = entry.mode,
          .permissions = std::move(entry.permissions),
          .owner = std::move(entry.owner),
          .group = std::move(entry.group),
          .modified_time = entry.modified == Timestamp() ? std::nullopt : std::optional(entry.modified),
          .symlink_target = std::move(entry.link_target),
          .metadata = std::move(entry.metadata),
          .is_symlink = is_link};
}

msg::FilesystemEvent to_message(fs::WatchEvent event) {
  msg::FilesystemEvent message{.name = std::move(event.name), .type = to_message(event.change)};
  if (event.entry) message.entry = to_message(std::move(*event.entry));
  return message;
}

}  // namespace envd::agent
