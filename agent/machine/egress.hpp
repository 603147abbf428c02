// Holds what the guest's programs send out until the host takes it, answers it or refuses it. Nothing is decided here.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "guest/capture/capture.hpp"
#include "rpc/egress.hpp"

namespace envd::agent {

class Egress {
 public:
  explicit Egress(std::unique_ptr<guest::Capture> capture);

  // Announces all that waits, and all that comes, until the stream ends or another takes its place.
  Task<> announce_on(Stream& stream);
  // Ends when the host opens a new stream. Tunnels from before then may be dead without a sign, as after a snapshot.
  Task<> until_host_returns() { return new_stream_.next(); }
  // Null if no such connection waits.
  std::unique_ptr<guest::CapturedConnection> take(std::int64_t id);

  // What the guest's files were last set up for.
  std::string trusted_certificate;

 private:
  struct Waiting {
    std::unique_ptr<guest::CapturedConnection> connection;
    std::optional<guest::CapturedQuery> query;
    TimePoint deadline;
  };

  Task<> collect_connections();
  Task<> collect_queries();
  void hold(Waiting waiting);
  Task<> expire();
  Task<Result<>> send_announcements(Stream& stream);
  Task<Result<>> receive_replies(Stream& stream);

  std::unique_ptr<guest::Capture> capture_;
  std::map<std::int64_t, Waiting> waiting_;  // by id, which is by age
  std::int64_t last_id_ = 0;
  Event arrived_;
  Event new_stream_;
  TaskGroup background_;
};

}  // namespace envd::agent
