#include "agent/machine/egress.hpp"

#include "base/counted.hpp"

namespace envd::agent {
namespace {

// Long enough for the bridge to restart.
constexpr Duration longest_wait = 30s;
constexpr std::size_t max_waiting = 1024;

}  // namespace

Egress::Egress(std::unique_ptr<guest::Capture> capture) : capture_(std::move(capture)) { start(); }

Egress::Egress(const State& state)
    : trusted_certificate(state.trusted_certificate),
      capture_(guest::Capture::adopt(state.capture)),
      last_id_(state.last_id) {
  for (const State::Entry& entry : state.waiting) {
    Waiting& waiting = waiting_[entry.id] = {.deadline = entry.deadline};
    if (entry.connection >= 0) {
      waiting.connection = std::make_unique<guest::CapturedConnection>(handover::take(entry.connection));
    } else {
      waiting.query = {
          {AF_INET, static_cast<in_port_t>(entry.client_port), {entry.client}}, {entry.server}, entry.message};
    }
  }
  start();
}

Egress::State Egress::save() const {
  State state{.capture = capture_->save(), .last_id = last_id_, .trusted_certificate = trusted_certificate};
  for (const auto& [id, waiting] : waiting_) {
    if (const auto& query = waiting.query) {
      state.waiting.push_back({id, waiting.deadline, -1, query->client.sin_addr.s_addr, query->client.sin_port,
                               query->server.s_addr, query->message});
    } else {
      state.waiting.push_back({id, waiting.deadline, handover::keep(waiting.connection->fd())});
    }
  }
  return state;
}

void Egress::start() {
  background_.spawn(collect_connections());
  background_.spawn(collect_queries());
  background_.spawn(expire());
}

Task<> Egress::collect_connections() {
  while (true) {
    auto connection = co_await capture_->next_connection();
    hold({.connection = std::move(connection)});
  }
}

Task<> Egress::collect_queries() {
  while (true) {
    guest::CapturedQuery query = co_await capture_->next_query();
    hold({.query = std::move(query)});
  }
}

// When there are too many, a connection is reset and a query dropped.
void Egress::hold(Waiting waiting) {
  if (waiting_.size() >= max_waiting) return;
  waiting.deadline = Clock::now() + longest_wait;
  waiting_.emplace(++last_id_, std::move(waiting));
  arrived_.notify();
}

Task<> Egress::expire() {
  while (true) {
    while (waiting_.empty()) co_await arrived_.wait();
    co_await sleep_until(waiting_.begin()->second.deadline);
    std::erase_if(waiting_, [now = Clock::now()](const auto& entry) { return entry.second.deadline <= now; });
  }
}

std::unique_ptr<guest::CapturedConnection> Egress::take(std::int64_t id) {
  auto entry = waiting_.extract(id);
  return entry ? std::move(entry.mapped().connection) : nullptr;
}

Task<> Egress::announce_on(AnnouncementStream& conversation) {
  co_await unless(new_stream_.next(),
                  first_of(send_announcements(conversation), receive_replies(conversation.replies)));
}

Task<Result<>> Egress::send_announcements(AnnouncementStream& conversation) {
  for (std::int64_t& announced = conversation.announced;;) {
    while (waiting_.upper_bound(announced) == waiting_.end()) co_await arrived_.wait();
    const auto& [id, waiting] = *waiting_.upper_bound(announced);
    EgressMessage message{.id = announced = id};
    if (waiting.query) {
      message.dns = waiting.query->message;
    } else {
      const sockaddr_in destination = waiting.connection->destination();
      message.address = ntohl(destination.sin_addr.s_addr);
      message.port = ntohs(destination.sin_port);
    }
    const std::string frame = to_frame(message);
    const Counted writing(conversation.writes);
    CO_TRY(co_await conversation.stream.write(frame));
  }
}

Task<Result<>> Egress::receive_replies(EgressReader& replies) {
  while (true) {
    CO_TRY_LET(reply, co_await replies.next());
    const auto entry = waiting_.extract(reply.id);
    if (entry && entry.mapped().query && !reply.dns.empty()) capture_->answer(*entry.mapped().query, reply.dns);
  }
}

}  // namespace envd::agent
