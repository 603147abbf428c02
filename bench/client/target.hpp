// The benchmark's client. It does as little as it can with what it is sent, so that the server is what is measured.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rpc/codec/codec.hpp"
#include "rpc/http/client.hpp"

namespace envd::bench {

using Connection = std::unique_ptr<http::Client>;

struct Target {
  Task<Result<Connection>> connect() const;
  http::RequestHead head(std::string method, std::string target, std::string_view content_type = {}) const;
  // Reads an answer that must be a success, and gives the size of its body.
  static Task<Result<std::uint64_t>> discard_answer(http::Client& client);
  Task<Result<std::uint64_t>> call(http::Client& client, std::string method, MessageRef request) const;

  Address address;
  std::string token;
  std::string sandbox;  // through a bridge
  Codec codec = Codec::json;
};

struct Job {
  Target target;
  std::size_t count = 1;
  std::size_t parallel = 1;
  std::size_t size = 0;
  std::vector<std::string> operands;
};

// How long each repetition took.
using Samples = std::vector<Duration>;
using Measure = Task<Result<>> (*)(const Job&, Samples&);

// Runs the operands as a command, `count` times, `parallel` at once. Each must print at least `size` bytes.
Task<Result<>> run_commands(const Job& job, Samples& samples);
// Starts `count` of them at once, says so on stdout, and keeps their streams open until stdin ends.
Task<Result<>> hold_commands(const Job& job, Samples& samples);
// From a key being sent to a terminal until its echo is back.
Task<Result<>> echo_keys(const Job& job, Samples& samples);
Task<Result<>> list_commands(const Job& job, Samples& samples);
// The floor: the same command with no daemon, its output read and dropped.
Task<Result<>> spawn_directly(const Job& job, Samples& samples);
// From running the operands, which are a server, until it answers /health.
Task<Result<>> start_server(const Job& job, Samples& samples);

// These take a path. Upload sends `size` bytes, to `count` files below the path if that is more than 1.
Task<Result<>> upload(const Job& job, Samples& samples);
Task<Result<>> download(const Job& job, Samples& samples);
Task<Result<>> list_directory(const Job& job, Samples& samples);

}  // namespace envd::bench
