#pragma once

#include <memory>

#include "rpc/http/reader.hpp"
#include "rpc/http/writer.hpp"

namespace envd::http {

// One HTTP/1 connection: a stream and its two halves, which may be used concurrently.
struct Wire {
  explicit Wire(std::unique_ptr<Stream> connected) : stream(std::move(connected)), in(*stream), out(*stream) {}

  // After a 101 has been flushed or read: the stream for the new protocol, with any bytes that came early.
  std::unique_ptr<Stream> release();

  std::unique_ptr<Stream> stream;
  Reader in;
  Writer out;
};

}  // namespace envd::http
