// Stat, MakeDir, Move and Remove
#include "agent/files/convert.hpp"
#include "agent/files/handlers.hpp"
#include "base/blocking.hpp"
#include "fs/mutate.hpp"

namespace envd::agent {
namespace {

using EntryJob = std::function<Result<fs::Entry>(const fs::Caller&)>;

Task<Result<msg::EntryResponse>> entry_from(Call& call, EntryJob work) {
  CO_TRY_LET(caller, caller_of(call));
  auto job = [caller = std::move(caller), work = std::move(work)] { return work(caller); };
  CO_TRY_LET(entry, co_await blocking(job));
  co_return msg::EntryResponse{to_message(std::move(entry))};
}

}  // namespace

Task<Result<msg::EntryResponse>> stat_path(Call& call, msg::PathRequest request) {
  return entry_from(
      call, [path = std::move(request.path)](const fs::Caller& caller) { return fs::stat_entry(caller, path); });
}

Task<Result<msg::EntryResponse>> make_directory(Call& call, msg::PathRequest request) {
  return entry_from(
      call, [path = std::move(request.path)](const fs::Caller& caller) { return fs::make_directory(caller, path); });
}

Task<Result<msg::EntryResponse>> move_path(Call& call, msg::MoveRequest request) {
  return entry_from(call, [paths = std::move(request)](const fs::Caller& caller) {
    return fs::move(caller, paths.source, paths.destination);
  });
}

Task<Result<Empty>> remove_path(Call& call, msg::PathRequest request) {
  CO_TRY_LET(caller, caller_of(call));
  auto job = [caller = std::move(caller), path = std::move(request.path)] { return fs::remove(caller, path); };
  CO_TRY(co_await blocking(job));
  co_return Empty();
}

}  // namespace envd::agent
