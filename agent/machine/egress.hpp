// Holds the guest's outbound connections and DNS queries until the host accepts, answers or refuses them. All policy is
// on the host.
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
  struct State {
    struct Entry {
      std::int64_t id = 0;
      TimePoint deadline;
      int connection = -1;
      // For a DNS query; in network byte order.
      std::uint32_t client = 0, client_port = 0, server = 0;
      std::string message;
      void describe(Fields& f) {
        f.add(1, "id", id).add(2, "deadline", deadline).add(3, "connection", connection).add(4, "client", client);
        f.add(5, "client_port", client_port).add(6, "server", server).bytes(7, "message", message);
      }
    };
    guest::Capture::State capture;
    std::vector<Entry> waiting;
    std::int64_t last_id = 0;
    std::string trusted_certificate;
    void describe(Fields& f) {
      f.add(1, "capture", capture)
          .add(2, "waiting", waiting)
          .add(3, "last_id", last_id)
          .add(4, "trusted_certificate", trusted_certificate);
    }
  };

  // One stream of announcements.
  struct AnnouncementStream {
    bool is_between_messages() const { return writes == 0 && replies.is_between_messages(); }

    Stream& stream;
    std::int64_t announced = 0;  // the last id
    EgressReader replies{stream};
    std::size_t writes = 0;
  };

  explicit Egress(std::unique_ptr<guest::Capture> capture);
  explicit Egress(const State& state);
  State save() const;

  // Announces every waiting and new connection or query, until the stream ends or another replaces it.
  Task<> announce_on(AnnouncementStream& conversation);
  void note_new_stream(bool keeps_tunnels) {
    new_stream_.notify();
    if (!keeps_tunnels) host_returned_.notify();
  }
  // Completes when the host opens a new stream. Older tunnels may then be silently dead, as after a snapshot.
  Task<> until_host_reconnects() { return host_returned_.next(); }
  // Null if no such connection waits.
  std::unique_ptr<guest::CapturedConnection> take(std::int64_t id);

  // The CA certificate that was last installed in the guest.
  std::string trusted_certificate;

 private:
  struct Waiting {
    std::unique_ptr<guest::CapturedConnection> connection;
    std::optional<guest::CapturedQuery> query;
    TimePoint deadline;
  };

  void start();
  Task<> collect_connections();
  Task<> collect_queries();
  void hold(Waiting waiting);
  Task<> expire();
  Task<Result<>> send_announcements(AnnouncementStream& conversation);
  Task<Result<>> receive_replies(EgressReader& replies);

  std::unique_ptr<guest::Capture> capture_;
  std::map<std::int64_t, Waiting> waiting_;  // by id, so oldest first
  std::int64_t last_id_ = 0;
  Event arrived_;
  Event new_stream_;
  Event host_returned_;
  TaskGroup background_;
};

}  // namespace envd::agent
