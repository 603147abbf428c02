// An HTTP/1 connection across an upgrade of the agent.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rpc/http/reader.hpp"
#include "rpc/http/writer.hpp"
#include "rpc/saved_stream.hpp"
#include "rpc/socket.hpp"

namespace envd::http {

struct SavedExchange {
  std::string method;
  std::string target;
  int version = 11;
  std::vector<std::string> headers;  // a name, its value, the next name...
  int status = 0;
  bool sends_body = false;
  bool finished = false;
  bool expects_100_continue = false;
  bool keep_alive = false;
  bool streamed = false;
  std::optional<std::string> handler;  // from on_save; unset if the handler has returned
  void describe(Fields& f) {
    f.bytes(1, "method", method).bytes(2, "target", target).add(3, "version", version).bytes(4, "headers", headers);
    f.add(5, "status", status).add(6, "sends_body", sends_body).add(7, "finished", finished);
    f.add(8, "expects_100_continue", expects_100_continue)
        .add(9, "keep_alive", keep_alive)
        .add(10, "streamed", streamed);
    f.bytes(11, "handler", handler);
  }
};

struct SavedConnection {
  std::optional<SavedStream> stream;  // unset after a 101, when the handler owns it
  Peer peer;
  bool is_trusted = false;
  bool is_closing = false;
  Reader::State in;
  Writer::State out;
  std::optional<SavedExchange> exchange;
  void describe(Fields& f) {
    f.add(1, "stream", stream).add(2, "peer", peer).add(3, "is_trusted", is_trusted).add(4, "is_closing", is_closing);
    f.add(5, "in", in).add(6, "out", out).add(7, "exchange", exchange);
  }
};

}  // namespace envd::http
