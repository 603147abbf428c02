#include "bridge/http2/session.hpp"

#include <malloc.h>
#include <nghttp2/nghttp2.h>

#include <array>
#include <cstdlib>
#include <new>

#include "base/log.hpp"
#include "base/text.hpp"

namespace envd::bridge::http2 {
namespace {

// A stream's input is buffered until its handler reads it: up to 64 KiB, or `wide_window` once it has authenticated.
// The connection-level window is kept open, so that one stalled stream blocks no other.
constexpr std::int32_t wide_window = 1 << 20;
constexpr std::int32_t connection_window = 16 << 20;
constexpr std::size_t output_batch = 64 << 10;
// The limit on all header blocks in one read, which are not yet charged to any memory budget.
constexpr std::size_t max_bytes_of_new_heads = 8 << 20;
// The limit for a peer that triggers reply frames and does not read them.
constexpr std::size_t max_queued_frames = 4 * Session::max_streams;
// Rapid Reset defence: unauthenticated streams that either side resets escape the concurrent stream limit. A connection
// may have a burst of `max_streams` such resets, and then one per interval.
constexpr Duration waste_interval = 50ms;

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
}

}  // namespace

struct Session::Callbacks {
  static Session& self(void* data) { return *static_cast<Session*>(data); }

  static void* reallocate(void* old, std::size_t size, void* data) {
    const std::size_t before = ::malloc_usable_size(old);
    void* block = std::realloc(old, std::max<std::size_t>(size, 1));
    if (block) self(data).allocated_ += ::malloc_usable_size(block) - before;
    return block;
  }
  static void* allocate(std::size_t size, void* data) { return reallocate(nullptr, size, data); }
  static void* allocate_zeroed(std::size_t count, std::size_t size, void* data) {
    void* block = std::calloc(count, size);
    self(data).allocated_ += ::malloc_usable_size(block);
    return block;
  }
  static void release(void* block, void* data) {
    self(data).allocated_ -= ::malloc_usable_size(block);
    std::free(block);
  }

  static bool is_request(const nghttp2_frame* frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
  }

  static int begin_headers(nghttp2_session*, const nghttp2_frame* frame, void* data) {
    Session& session = self(data);
    session.head_began_ = Clock::now();
    session.head_bytes_ = 0;
    const std::int32_t id = frame->hd.stream_id;
    if (is_request(frame)) session.streams_[id] = std::make_shared<StreamState>(id, HeadBuilder(session.head_limit_));
    return 0;
  }

  // Trailers are dropped. A head that is slightly too large gets a 431; an HPACK bomb closes the connection.
  static int header(nghttp2_session*, const nghttp2_frame* frame, const std::uint8_t* name, std::size_t name_size,
                    const std::uint8_t* value, std::size_t value_size, std::uint8_t, void* data) {
    Session& session = self(data);
    session.head_bytes_ += name_size + value_size + 32;
    session.new_heads_bytes_ += name_size + value_size + 32;
    if (session.head_bytes_ > 2 * session.head_limit_ || session.new_heads_bytes_ > max_bytes_of_new_heads) {
      session.refuse("its heads are far too large");
      return NGHTTP2_ERR_PAUSE;
    }
    StreamState* stream = session.find(frame->hd.stream_id);
    if (stream && is_request(frame)) stream->head.add(text_of(name, name_size), text_of(value, value_size));
    return 0;
  }

  // Reset the stream. By default nghttp2 would drop the field, though a proxy in front may have acted on it.
  static int invalid_header(nghttp2_session*, const nghttp2_frame*, const std::uint8_t*, std::size_t,
                            const std::uint8_t*, std::size_t, std::uint8_t, void*) {
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  }

  static int data_received(nghttp2_session* raw, std::uint8_t, std::int32_t id, const std::uint8_t* bytes,
                           std::size_t size, void* data) {
    nghttp2_session_consume_connection(raw, size);
    if (StreamState* stream = self(data).find(id)) {
      stream->input += text_of(bytes, size);
      stream->changed.notify();
    }
    return 0;
  }

  static int frame_received(nghttp2_session*, const nghttp2_frame* frame, void* data) {
    Session& session = self(data);
    session.head_began_.reset();
    session.head_bytes_ = 0;
    if (frame->hd.type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) && session.is_closing_) {
      session.stop_taking_streams(NGHTTP2_NO_ERROR);
    }
    StreamState* stream = session.find(frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)) return 0;
    stream->input_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    stream->changed.notify();
    if (is_request(frame)) {
      stream->has_body = !stream->input_ended;
      session.requests_.push_back(session.streams_[stream->id]);
    }
    return 0;
  }

  static int frame_sent(nghttp2_session* raw, const nghttp2_frame* frame, void* data) {
    Session& session = self(data);
    StreamState* stream = session.find(frame->hd.stream_id);
    if (frame->hd.type == NGHTTP2_RST_STREAM && !stream) session.count_reset();  // it was refused
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.last_stream_id == INT32_MAX)
      nghttp2_submit_ping(raw, 0, nullptr);
    const bool is_answer = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    if (!stream || !is_answer || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) return 0;
    stream->answer_sent = true;
    stream->changed.notify();
    // This is how HTTP/2 says that the rest of the request is not wanted.
    if (!stream->input_ended) nghttp2_submit_rst_stream(raw, 0, stream->id, NGHTTP2_NO_ERROR);
    return 0;
  }

  // Resets a stream whose headers cannot be sent, as when a guest's exceed the limit on a header block.
  static int frame_not_sent(nghttp2_session*, const nghttp2_frame* frame, int, void* data) {
    const StreamState* stream = self(data).find(frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS) self(data).reset(*stream);
    return 0;
  }

  static int stream_closed(nghttp2_session*, std::int32_t id, std::uint32_t, void* data) {
    Session& session = self(data);
    const auto node = session.streams_.extract(id);
    if (!node) return 0;
    StreamState& stream = *node.mapped();
    stream.is_closed = true;
    stream.changed.notify();
    if (!stream.answer_sent && !stream.is_trusted) session.count_reset();
    if (session.streams_.lower_bound(id) == session.streams_.end()) session.head_began_.reset();
    return 0;
  }

  static ssize_t read_output(nghttp2_session*, std::int32_t id, std::uint8_t* into, std::size_t most,
                             std::uint32_t* flags, nghttp2_data_source*, void* data) {
    StreamState* stream = self(data).find(id);
    if (!stream) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    const std::size_t size = stream->unsent().copy(reinterpret_cast<char*>(into), most);
    stream->output_sent += size;
    if (!stream->unsent().empty()) return static_cast<ssize_t>(size);
    std::string().swap(stream->output);
    stream->output_sent = 0;
    stream->changed.notify();
    if (stream->output_ended) *flags |= NGHTTP2_DATA_FLAG_EOF;
    return size > 0 || stream->output_ended ? static_cast<ssize_t>(size) : ssize_t{NGHTTP2_ERR_DEFERRED};
  }

  static const nghttp2_session_callbacks* table() {
    static const nghttp2_session_callbacks* const shared = [] {
      nghttp2_session_callbacks* made = nullptr;
      if (nghttp2_session_callbacks_new(&made) != 0) throw std::bad_alloc();
      nghttp2_session_callbacks_set_on_begin_headers_callback(made, begin_headers);
      nghttp2_session_callbacks_set_on_header_callback(made, header);
      nghttp2_session_callbacks_set_on_invalid_header_callback(made, invalid_header);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(made, data_received);
      nghttp2_session_callbacks_set_on_frame_recv_callback(made, frame_received);
      nghttp2_session_callbacks_set_on_frame_send_callback(made, frame_sent);
      nghttp2_session_callbacks_set_on_frame_not_send_callback(made, frame_not_sent);
      nghttp2_session_callbacks_set_on_stream_close_callback(made, stream_closed);
      return made;
    }();
    return shared;
  }

  static const nghttp2_option* options() {
    static const nghttp2_option* const shared = [] {
      nghttp2_option* made = nullptr;
      if (nghttp2_option_new(&made) != 0) throw std::bad_alloc();
      nghttp2_option_set_no_auto_window_update(made, 1);
      nghttp2_option_set_no_closed_streams(made, 1);
      nghttp2_option_set_max_send_header_block_length(made, 256 << 10);
      nghttp2_option_set_max_continuations(made, 8);
      // High, since authenticated clients may cancel freely. `count_reset` limits unauthenticated ones.
      nghttp2_option_set_stream_reset_rate_limit(made, 100'000, 10'000);
      return made;
    }();
    return shared;
  }
};

Session::Session(std::size_t head_limit) : head_limit_(head_limit) {
  nghttp2_mem memory{this, Callbacks::allocate, Callbacks::release, Callbacks::allocate_zeroed, Callbacks::reallocate};
  if (nghttp2_session_server_new3(&session_, Callbacks::table(), this, Callbacks::options(), &memory) != 0) {
    throw std::bad_alloc();
  }
  const std::array<nghttp2_settings_entry, 2> settings{{
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_streams},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, static_cast<std::uint32_t>(head_limit)},
  }};
  nghttp2_submit_settings(session_, 0, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session_, 0, 0, connection_window);
}

Session::~Session() { nghttp2_session_del(session_); }

StreamState* Session::find(std::int32_t id) const {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : found->second.get();
}

void Session::refuse(std::string_view reason) {
  if (std::exchange(is_refused_, true)) return;
  log::debug("refusing an HTTP/2 connection", {{"reason", reason}});
  nghttp2_session_terminate_session(session_, NGHTTP2_ENHANCE_YOUR_CALM);
}

void Session::stop_taking_streams(std::uint32_t error_code) {
  if (!std::exchange(takes_streams_, false)) return;
  nghttp2_submit_goaway(session_, 0, nghttp2_session_get_last_proc_stream_id(session_), error_code, nullptr, 0);
}

void Session::count_reset() {
  const TimePoint now = Clock::now();
  reset_budget_until_ = std::max(reset_budget_until_, now) + waste_interval;
  // Open streams continue, since behind a load balancer they may belong to other clients.
  if (reset_budget_until_ > now + max_streams * waste_interval) stop_taking_streams(NGHTTP2_ENHANCE_YOUR_CALM);
}

void Session::receive(std::string_view bytes) {
  if (is_refused_) return;
  const ssize_t taken = nghttp2_session_mem_recv(session_, bytes_of(bytes), bytes.size());
  if (taken < 0) refuse(nghttp2_strerror(static_cast<int>(taken)));
  if (nghttp2_session_get_outbound_queue_size(session_) > max_queued_frames) refuse("it reads too little");
  has_output.notify();
}

std::vector<std::shared_ptr<StreamState>> Session::take_requests() {
  std::erase_if(requests_, [this](const auto& stream) { return is_refused_ || stream->is_closed; });
  new_heads_bytes_ = 0;
  return std::exchange(requests_, {});
}

std::string Session::take_output() {
  std::string output;
  while (output.size() < output_batch && !is_broken_) {
    const std::uint8_t* bytes = nullptr;
    const ssize_t size = nghttp2_session_mem_send(session_, &bytes);
    is_broken_ = size < 0;
    if (size <= 0) break;
    output += text_of(bytes, size);
  }
  return output;
}

bool Session::is_over() const {
  return is_broken_ || (!nghttp2_session_want_write(session_) && (is_refused_ || !nghttp2_session_want_read(session_)));
}

void Session::send_head(StreamState& stream, int status, const http::Headers& headers, bool has_body) {
  if (stream.is_closed) return;
  const std::string status_text = std::to_string(status);
  std::vector<nghttp2_nv> fields;
  // nghttp2 copies them, and puts the names in lower case.
  const auto add = [&fields](std::string_view name, std::string_view value) {
    if (nghttp2_check_header_value(bytes_of(value), value.size())) {
      fields.push_back({bytes_of(name), bytes_of(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
    }
  };
  add(":status", status_text);
  for (const auto& [name, value] : headers) add(name, trim(value));
  const nghttp2_data_provider body{{}, Callbacks::read_output};
  if (status < 200) {
    nghttp2_submit_headers(session_, 0, stream.id, nullptr, fields.data(), fields.size(), nullptr);
  } else {
    nghttp2_submit_response(session_, stream.id, fields.data(), fields.size(), has_body ? &body : nullptr);
  }
  has_output.notify();
}

void Session::note_output(const StreamState& stream) {
  nghttp2_session_resume_data(session_, stream.id);
  has_output.notify();
}

void Session::note_input_taken(const StreamState& stream, std::size_t bytes) {
  nghttp2_session_consume_stream(session_, stream.id, bytes);
  has_output.notify();
}

void Session::widen_window(const StreamState& stream) {
  if (stream.input_ended) return;
  nghttp2_session_set_local_window_size(session_, 0, stream.id, wide_window);
  has_output.notify();
}

void Session::reset(const StreamState& stream) {
  if (stream.is_closed) return;
  nghttp2_submit_rst_stream(session_, 0, stream.id, NGHTTP2_INTERNAL_ERROR);
  has_output.notify();
}

// The first GOAWAY refuses no stream. The ACK of a PING after it shows that the peer has seen it, and then the final
// GOAWAY is sent.
void Session::close_gracefully() {
  is_closing_ = true;
  nghttp2_submit_shutdown_notice(session_);
  has_output.notify();
}

void Session::close_now() {
  nghttp2_session_terminate_session(session_, NGHTTP2_NO_ERROR);
  has_output.notify();
}

}  // namespace envd::bridge::http2
