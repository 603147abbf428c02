// The messages of rpc/spec/filesystem.proto.
#pragma once

#include "base/fields.hpp"

namespace envd::msg {

enum class FileType : std::int32_t { unspecified, file, directory, symlink };
EnumType describe(FileType);

enum class EventType : std::int32_t { unspecified, create, write, remove, rename, chmod };
EnumType describe(EventType);

struct EntryInfo {
  std::string name;
  FileType type{};
  std::string path;
  std::int64_t size = 0;
  std::uint32_t mode = 0;
  std::string permissions;
  std::string owner;
  std::string group;
  std::optional<Timestamp> modified_time;
  std::optional<std::string> symlink_target;
  StringMap metadata;
  bool is_symlink = false;
  void describe(Fields& f) {
    f.named("EntryInfo").add(1, "name", name).add(2, "type", type).add(3, "path", path).add(4, "size", size);
    f.add(5, "mode", mode).add(6, "permissions", permissions).add(7, "owner", owner).add(8, "group", group);
    f.add(9, "modified_time", modified_time).add(10, "symlink_target", symlink_target).add(11, "metadata", metadata);
    f.add(12, "is_symlink", is_symlink);
  }
};

// StatRequest, MakeDirRequest and RemoveRequest.
struct PathRequest {
  std::string path;
  void describe(Fields& f) { f.add(1, "path", path); }
};

struct MoveRequest {
  std::string source;
  std::string destination;
  void describe(Fields& f) { f.add(1, "source", source).add(2, "destination", destination); }
};

// StatResponse, MakeDirResponse and MoveResponse.
struct EntryResponse {
  std::optional<EntryInfo> entry;
  void describe(Fields& f) { f.add(1, "entry", entry); }
};

struct ListDirRequest {
  std::string path;
  std::uint32_t depth = 0;
  void describe(Fields& f) { f.add(1, "path", path).add(2, "depth", depth); }
};

struct ListDirResponse {
  std::vector<EntryInfo> entries;
  void describe(Fields& f) { f.add(1, "entries", entries); }
};

// WatchDirRequest and CreateWatcherRequest.
struct WatchRequest {
  std::string path;
  bool recursive = false;
  bool include_entry = false;
  bool allow_network_mounts = false;
  void describe(Fields& f) {
    f.add(1, "path", path).add(2, "recursive", recursive).add(3, "include_entry", include_entry);
    f.add(4, "allow_network_mounts", allow_network_mounts);
  }
};

struct FilesystemEvent {
  std::string name;
  EventType type{};
  std::optional<EntryInfo> entry;
  void describe(Fields& f) {
    f.named("FilesystemEvent").add(1, "name", name).add(2, "type", type).add(3, "entry", entry);
  }
};

struct WatchDirResponse {
  std::optional<Empty> start;
  std::optional<FilesystemEvent> filesystem;
  std::optional<Empty> keepalive;
  void describe(Fields& f) {
    f.add(1, "start", start).add(2, "filesystem", filesystem).add(3, "keepalive", keepalive).oneof();
  }
};

// CreateWatcherResponse, GetWatcherEventsRequest and RemoveWatcherRequest.
struct WatcherId {
  std::string watcher_id;
  void describe(Fields& f) { f.add(1, "watcher_id", watcher_id); }
};

struct GetWatcherEventsResponse {
  std::vector<FilesystemEvent> events;
  void describe(Fields& f) { f.add(1, "events", events); }
};

}  // namespace envd::msg
