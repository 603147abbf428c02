#include "rpc/http/parser.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "base/text.hpp"
#include "rpc/http/lenient_head.hpp"

namespace envd::http {

namespace beast = boost::beast;

// What Beast's two parsers have in common, and what they have reported.
struct Parser::Engine {
  virtual ~Engine() = default;
  virtual std::size_t consume(std::string_view input, beast::error_code& error) = 0;

  RequestHead request;
  int status = 0;
  Framing framing;
  std::size_t field_count = 0;
  bool head_done = false;
  bool chunks_began = false;
  std::uint64_t left_in_chunk = 0;
  bool done = false;
  std::size_t most = 0;
  std::string_view data;
};

namespace {

constexpr std::size_t max_fields = 1024;
constexpr std::size_t longest_chunk_line = 16 << 10;  // with its extensions, or the trailers

template <bool is_request>
class BeastEngine final : public Parser::Engine, beast::http::basic_parser<is_request> {
 public:
  BeastEngine() {
    this->header_limit(-1);  // Beast counts it afresh at each call; Parser counts it over the whole head
    this->body_limit(boost::none);
  }

  std::size_t consume(std::string_view input, beast::error_code& error) override {
    return this->put(boost::asio::const_buffer(input.data(), input.size()), error);
  }

 private:
  using Text = beast::string_view;
  using Failure = beast::error_code&;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, Failure) override {
    request.method = method;
    request.target = target;
    request.version = version;
  }
  void on_response_impl(int code, Text, int version, Failure) override {
    status = code;
    request.version = version;
  }
  void on_field_impl(beast::http::field, Text name, Text value, Failure) override {
    if (!head_done && ++field_count <= max_fields) request.headers.add(name, value);
  }
  void on_header_impl(Failure) override { head_done = true; }
  void on_chunk_header_impl(std::uint64_t size, Text, Failure) override {
    chunks_began = true;
    left_in_chunk = size;
  }
  std::size_t on_chunk_body_impl(std::uint64_t, Text body, Failure) override {
    data = std::string_view(body).substr(0, most);
    left_in_chunk -= data.size();
    return data.size();
  }
  void on_finish_impl(Failure) override { done = true; }
  // Only chunked bodies are passed through Beast.
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Failure) override {}
  std::size_t on_body_impl(Text body, Failure) override { return body.size(); }
};

// Refuses whatever two parsers could read differently, which is what request smuggling needs.
Result<Framing> framing_of(const Headers& headers, int version, Parser::Side side) {
  std::optional<std::uint64_t> length;
  int encodings = 0;
  for (const auto& [name, value] : headers) {
    if (equals_ignoring_case(name, "Transfer-Encoding")) {
      if (++encodings > 1 || version == 10 || !equals_ignoring_case(value, "chunked")) {
        // A request that ends in chunked is well framed, and only its other codings are unknown.
        const bool is_framed = side == Parser::Side::request && encodings == 1 && version == 11 &&
                               equals_ignoring_case(trim(split(value, ',').back()), "chunked");
        return fail(Code::invalid_argument, "the only Transfer-Encoding understood is HTTP/1.1's chunked")
            .with_status(is_framed ? 501 : 0);
      }
    } else if (equals_ignoring_case(name, "Content-Length")) {
      const auto given = parse_integer<std::uint64_t>(value);
      if (!given || (length && length != given)) return fail(Code::invalid_argument, "bad Content-Length");
      length = given;
    }
  }
  if (length && encodings > 0) return fail(Code::invalid_argument, "both Content-Length and Transfer-Encoding");
  if (encodings > 0) return Framing{Framing::Kind::chunked};
  if (length || side == Parser::Side::request) return Framing{Framing::Kind::length, length.value_or(0)};
  return Framing{Framing::Kind::until_close};
}

Error malformed(std::string_view why) { return fail(Code::invalid_argument, "malformed HTTP: {}", why); }

bool has_bare_lf(std::string_view text) {
  for (std::size_t at = 0; (at = text.find('\n', at)) != std::string_view::npos; ++at) {
    if (at == 0 || text[at - 1] != '\r') return true;
  }
  return false;
}

struct AbsoluteForm {
  std::string_view authority;
  std::string_view rest;
};

std::optional<AbsoluteForm> absolute_form(std::string_view target) {
  const std::size_t scheme_end = target.find("://");
  if (target.starts_with('/') || scheme_end == std::string_view::npos) return std::nullopt;
  target.remove_prefix(scheme_end + 3);
  const std::size_t path = std::min(target.find_first_of("/?"), target.size());
  return AbsoluteForm{target.substr(0, path), target.substr(path)};
}

// A proxy's "GET http://host/path" means the same as "GET /path" with that Host.
void to_origin_form(RequestHead& head) {
  const std::optional<AbsoluteForm> url = absolute_form(head.target);
  if (!url) return;
  head.headers.set("Host", url->authority);
  head.target = std::string(url->rest.starts_with('/') ? "" : "/").append(url->rest);
}

}  // namespace

Parser::Parser(Side side, std::size_t head_limit) : side_(side), head_limit_(head_limit) {
  if (side == Side::request) {
    engine_ = std::make_unique<BeastEngine<true>>();
  } else {
    engine_ = std::make_unique<BeastEngine<false>>();
  }
}

Parser::~Parser() = default;

Result<> Parser::feed_request_head(std::string_view& input) {
  beast::error_code error;
  const std::size_t used = engine_->consume(input, error);
  input.remove_prefix(used);
  // On a bare LF, Beast would give an unhelpful error, or wait for a CRLF that never comes.
  if (!engine_->head_done && has_bare_lf(input.substr(0, input.find("\r\n\r\n"))))
    return malformed("lines must end in CRLF");
  if (error && error != beast::http::error::need_more) return malformed(error.message());
  return {};
}

Result<> Parser::feed_response_head(std::string_view& input) {
  // Fail early: a server of another protocol may never send an empty line.
  constexpr std::string_view start = "HTTP/";
  if (repaired_.empty() && !start.starts_with(input.substr(0, start.size()))) {
    return malformed("the answer does not start with HTTP/");
  }
  while (!repaired_.ends_with("\r\n\r\n")) {
    if (!contains(input, "\n")) return {};
    const auto [line, rest] = cut(input, '\n');
    append_repaired_line(repaired_, line);
    input = rest;
  }
  beast::error_code error;
  engine_->consume(repaired_, error);
  std::string().swap(repaired_);
  if (error) return malformed(error.message());
  return {};
}

Result<bool> Parser::feed_head(std::string_view& input) {
  // Some clients leave an empty line after a body.
  if (head_size_ == 0) input.remove_prefix(std::min(input.find_first_not_of("\r\n"), input.size()));
  if (input.empty()) return false;

  const std::string_view offered = input.substr(0, head_limit_ - head_size_);
  std::string_view left = offered;
  TRY(side_ == Side::request ? feed_request_head(left) : feed_response_head(left));
  head_size_ += offered.size() - left.size();
  input.remove_prefix(offered.size() - left.size());
  if (engine_->field_count > max_fields) {
    return fail(Code::invalid_argument, "the head has more than {} fields", max_fields).with_status(431);
  }
  if (!engine_->head_done) {
    if (head_size_ + input.size() >= head_limit_) {
      const bool in_request_line = side_ == Side::request && head_size_ == 0 && !contains(offered, "\n");
      return fail(Code::invalid_argument, "the {} is larger than the limit of {} bytes",
                  in_request_line ? "URL" : "head", head_limit_)
          .with_status(in_request_line ? 414 : 431);
    }
    return false;
  }
  auto framing = framing_of(engine_->request.headers, engine_->request.version, side_);
  if (!framing) return malformed(framing.error().message).with_status(framing.error().status);
  engine_->framing = *framing;
  return true;
}

std::size_t Parser::head_footprint() const { return head_size_ + engine_->field_count * 2 * sizeof(Headers::Field); }

Result<> Parser::check_host() const {
  const RequestHead& head = engine_->request;
  const std::size_t count = head.headers.count("Host");
  if (count > 1) return malformed("there is more than one Host field");
  if (count == 0 && head.version == 11) return malformed("HTTP/1.1 needs a Host field");
  if (!is_valid_host(head.headers.get("Host"))) return malformed("Host must be a host, with a port or without");
  const std::optional<AbsoluteForm> url = absolute_form(head.target);
  if (url && (host_without_port(url->authority).empty() || !is_valid_host(url->authority))) {
    return malformed("the target's URL must have a host, and no user");
  }
  return {};
}

RequestHead Parser::take_request() {
  to_origin_form(engine_->request);
  return std::move(engine_->request);
}

ResponseHead Parser::take_response() {
  return {engine_->status, std::move(engine_->request.headers), engine_->request.version};
}

Framing Parser::framing() const { return engine_->framing; }

Result<std::string_view> Parser::feed_chunks(std::string_view& input, std::size_t most) {
  engine_->most = most;
  engine_->data = {};
  while (engine_->data.empty() && !engine_->done && !input.empty()) {
    beast::error_code error = beast::http::error::need_more;
    // Beast 1.81 fails an assertion if an empty body, "0" and two line ends, reaches it in three pieces.
    const bool is_too_early = !engine_->chunks_began && input.starts_with('0') && input.size() < 5;
    const std::size_t used = is_too_early ? 0 : engine_->consume(input, error);
    const bool needs_more = error == beast::http::error::need_more;
    // Beast would wait for a CRLF that never comes, or take the LF for part of an extension.
    if (engine_->data.empty() && has_bare_lf(needs_more ? input : input.substr(0, used))) {
      return malformed("a chunk's lines must end in CRLF");
    }
    input.remove_prefix(used);
    if (needs_more) {
      if (input.size() > longest_chunk_line) return malformed("a chunk's size line or the trailers are too long");
      break;
    }
    if (error) return malformed(error.message());
  }
  return engine_->data;
}

bool Parser::done() const { return engine_->done; }

std::optional<std::uint64_t> Parser::left_in_chunk() const {
  return engine_->chunks_began ? std::optional(engine_->left_in_chunk) : std::nullopt;
}

std::unique_ptr<Parser> Parser::within_chunks(std::optional<std::uint64_t> left_in_chunk) {
  std::string_view head = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  auto parser = std::make_unique<Parser>(Side::request, head.size());
  std::ignore = parser->feed_head(head);
  if (!left_in_chunk) return parser;
  const std::string start = fmt::format("{:x}\r\n.", *left_in_chunk + 1);  // a chunk with one byte received
  std::string_view input = start;
  std::ignore = parser->feed_chunks(input, 1);
  return parser;
}

bool Parser::would_finish(std::string_view rest) const {
  const std::unique_ptr<Parser> ahead = within_chunks(left_in_chunk());
  while (true) {
    const Result<std::string_view> data = ahead->feed_chunks(rest, rest.size());
    if (!data || data->empty()) return ahead->done();
  }
}

std::string_view reason_phrase(int status) {
  const auto known = beast::http::int_to_status(status);
  return known == beast::http::status::unknown ? "Status" : std::string_view(beast::http::obsolete_reason(known));
}

}  // namespace envd::http
