// The Filesystem service, /files and /archive.
#pragma once

#include "agent/call.hpp"
#include "rpc/messages/filesystem.hpp"
#include "rpc/messages/text.hpp"

namespace envd::agent {

Task<Result<msg::EntryResponse>> stat_path(Call& call, msg::PathRequest request);
Task<Result<msg::EntryResponse>> make_directory(Call& call, msg::PathRequest request);
Task<Result<msg::EntryResponse>> move_path(Call& call, msg::MoveRequest request);
Task<Result<Empty>> remove_path(Call& call, msg::PathRequest request);
Task<Result<>> list_directory(Call& call, msg::ListDirRequest request, Pages<msg::ListDirResponse> pages);

Task<Result<msg::ReadLinesResponse>> read_lines(Call& call, msg::ReadLinesRequest request);
Task<Result<msg::EditResponse>> edit_file(Call& call, msg::EditRequest request);
Task<Result<msg::GlobResponse>> glob_paths(Call& call, msg::GlobRequest request);
Task<Result<msg::GrepResponse>> grep_files(Call& call, msg::GrepRequest request);

Task<Result<>> watch_directory(Call& call, msg::WatchRequest request, Replies<msg::WatchDirResponse> replies);
Task<Result<msg::WatcherId>> create_watcher(Call& call, msg::WatchRequest request);
Task<Result<>> get_watcher_events(Call& call, msg::WatcherId request, Pages<msg::GetWatcherEventsResponse> pages);
Task<Result<Empty>> remove_watcher(Call& call, msg::WatcherId request);

Task<Result<>> download_file(Call& call);
Task<Result<>> upload_files(Call& call);
Task<Result<>> compose_files(Call& call);
Task<Result<>> download_archive(Call& call);
Task<Result<>> upload_archive(Call& call);

// These continue a call after an upgrade of the agent.
Task<Result<>> resume_watch(Call& call);
Task<Result<>> resume_download(Call& call);

}  // namespace envd::agent
