#include "rpc/http/exchange.hpp"

#include "base/time.hpp"
#include "rpc/errors.hpp"
#include "rpc/http/date.hpp"

namespace envd::http {

Exchange::Exchange(const Peer& peer, RequestHead request)
    : sends_body_(request.method != "HEAD"), peer_(peer), request_(std::move(request)) {}

void Exchange::respond(int status, std::string_view content_type, std::string_view body) {
  if (!content_type.empty()) response_headers_.set("Content-Type", content_type);
  // A 401 must have a challenge, and Java's client throws without one. Basic would make browsers ask for a password.
  if (status == 401 && !response_headers_.find("WWW-Authenticate")) {
    response_headers_.add("WWW-Authenticate", "X-Access-Token");
  }
  skip_body();
  begin(status, body.size());
  queue(body);
  finish();
}

void Exchange::respond_error(const Error& error) {
  if (status_ != 0) return;
  response_headers_.set("X-Content-Type-Options", "nosniff");
  respond(rest_status(error), "application/json; charset=utf-8", rest_error_body(error));
}

void Exchange::begin(int status, std::optional<std::uint64_t> length) {
  status_ = status;
  if (status == 204 || status == 304) {
    sends_body_ = false;
    length.reset();
  }
  if (!response_headers_.find("Date")) response_headers_.add("Date", format_date(Timestamp::now().seconds));
  send_head(length);
  response_headers_ = {};  // a stream may stay open for days
}

}  // namespace envd::http
