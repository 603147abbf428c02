// A row of the route table, and the adapters that make one from a typed handler.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "agent/call.hpp"

namespace envd::agent {

enum class Access {
  token,
  token_or_signature,  // /files
  anyone,              // /health, and /init, which has a rule of its own
};

using Handler = Task<Result<>> (*)(Call&);

struct Route {
  std::string_view method;
  std::string_view path;  // one segment may be {a_parameter}
  Handler handler;
  Access access = Access::token;
  std::optional<rpc::CallKind> rpc;
  Handler resume = nullptr;  // see resumable.hpp
};

constexpr Route resumed_by(Handler resume, Route route) {
  route.resume = resume;
  return route;
}

// In routes.cpp.
std::span<const Route> routes();

namespace detail {

template <class Request, class Response>
Task<Result<>> invoke(Call& call, Task<Result<Response>> (*handler)(Call&, Request)) {
  Request request;
  CO_TRY(co_await call.rpc->read_only(request));
  CO_TRY_LET(response, co_await handler(call, std::move(request)));
  call.rpc->queue(response);
  co_return {};
}

template <class Request, class Sink>
Task<Result<>> invoke(Call& call, Task<Result<>> (*handler)(Call&, Request, Sink)) {
  Request request;
  CO_TRY(co_await call.rpc->read_only(request));
  const Sink sink(*call.rpc);
  co_return co_await handler(call, std::move(request), sink);
}

template <class Request, class Response>
Task<Result<>> invoke(Call& call, Task<Result<Response>> (*handler)(Call&, Requests<Request>)) {
  const Requests<Request> requests(*call.rpc);
  CO_TRY_LET(response, co_await handler(call, requests));
  call.rpc->queue(response);
  co_return {};
}

template <auto handler>
Task<Result<>> adapt(Call& call) {
  return invoke(call, handler);
}

}  // namespace detail

// Task<Result<Response>> handler(Call&, Request)
// Task<Result<>>         handler(Call&, Request, Pages<Response>)
template <auto handler>
constexpr Route unary(std::string_view path) {
  return {"POST", path, detail::adapt<handler>, Access::token, rpc::CallKind::unary};
}

// Task<Result<>>         handler(Call&, Request, Replies<Response>)
// Task<Result<Response>> handler(Call&, Requests<Request>)
template <auto handler>
constexpr Route streaming(std::string_view path) {
  return {"POST", path, detail::adapt<handler>, Access::token, rpc::CallKind::stream};
}

}  // namespace envd::agent
