// What every HTTP proxy does to the messages that pass through it.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.hpp"
#include "base/task.hpp"
#include "rpc/http/head.hpp"

namespace envd::http {

// Whether a header is always about one connection, or about framing, and so is not passed on.
bool is_hop_by_hop(std::string_view name);
// Removes hop-by-hop headers, and those that Connection names, other than Host.
Headers end_to_end(const Headers& headers);

// Copies a body, but does not end it. Returns the error if reading fails, and false if writing does. Small pieces that
// have already arrived are sent together with the head; sending never waits for more input.
template <class From, class To>
Task<Result<bool>> pump(From& from, To& to, std::uint64_t& counter) {
  constexpr std::size_t small_piece = 16 << 10;
  for (std::size_t queued = 0;;) {
    Task<Result<std::string_view>> next = from.read_body();
    next.start();
    if (!next.done()) {
      queued = 0;
      const Result<> flushed = co_await to.flush();
      if (!flushed) co_return false;
    }
    CO_TRY_LET(piece, co_await next);
    if (piece.empty()) co_return true;
    counter += piece.size();
    queued += piece.size();
    if (queued <= small_piece) {
      to.queue(piece);
      continue;
    }
    queued = 0;
    const Result<> written = co_await to.write(piece);
    if (!written) co_return false;
  }
}

}  // namespace envd::http
