#include "rpc/http/saved_connection.hpp"

#include "base/handover.hpp"
#include "base/utf8.hpp"
#include "rpc/http/http1_exchange.hpp"

namespace envd::http {
namespace {

RequestHead head_of(const SavedExchange& saved) {
  RequestHead head{.method = saved.method, .target = saved.target, .version = saved.version};
  for (std::size_t at = 1; at < saved.headers.size(); at += 2)
    head.headers.add(saved.headers[at - 1], saved.headers[at]);
  return head;
}

}  // namespace

Result<Reader::State> Reader::save() const {
  if (in_head_) return handover::busy("a request is arriving");
  State state{std::string(buffered()) + read_ahead_, framing_, remaining_, body_done_};
  if (parser_) state.left_in_chunk = parser_->left_in_chunk();
  return state;
}

void Reader::adopt(const State& state) {
  buffer_ = Buffer(state.input.size());
  end_ = state.input.copy(buffer_.space().data(), buffer_.size());
  framing_ = state.framing;
  remaining_ = state.remaining;
  body_done_ = state.body_done;
  if (!body_done_ && framing_.kind == Framing::Kind::chunked) parser_ = Parser::within_chunks(state.left_in_chunk);
}

Writer::State Writer::save() const { return {pending_.substr(sent_), framing_, body_size_, failure_}; }

void Writer::adopt(const State& state) {
  pending_ = state.unsent;
  framing_ = state.framing;
  body_size_ = state.body_size;
  failure_ = state.failure;
}

Result<SavedExchange> Http1Exchange::save() const {
  const RequestHead& head = request();
  SavedExchange saved{head.method, head.target, head.version,          {},          status_,
                      sends_body_, finished_,   expects_100_continue_, keep_alive_, streamed_};
  if (!has_returned_) {
    if (!on_save) return handover::busy(fmt::format("{} {} is under way", head.method, excerpt(head.path())));
    TRY_LET(handler, on_save());
    saved.handler = std::move(handler);
  }
  for (const auto& [name, value] : head.headers) saved.headers.insert(saved.headers.end(), {name, value});
  return saved;
}

Http1Exchange::Http1Exchange(Wire& wire, const Peer& peer, const SavedExchange& saved)
    : Exchange(peer, head_of(saved)),
      resumed(saved.handler),
      wire_(wire),
      expects_100_continue_(saved.expects_100_continue),
      keep_alive_(saved.keep_alive),
      streamed_(saved.streamed),
      has_returned_(!saved.handler) {
  status_ = saved.status;
  sends_body_ = saved.sends_body;
  finished_ = saved.finished;
}

}  // namespace envd::http
