// What the bridge reads on its way to a guest's port: the VMM's vsock handshake, and then the tunnel's frames.
#include "rpc/tunnel.hpp"

#include "base/text.hpp"
#include "rpc/hvsock.hpp"
#include "scripted_stream.hpp"

namespace envd::fuzz {
namespace {

struct Tunnelled {
  std::string data;
  bool ended_cleanly = false;
};

// A minimal reference implementation of the tunnel's framing.
Tunnelled model_tunnel(std::string_view bytes) {
  Tunnelled out;
  while (bytes.size() >= 5 && bytes[0] == 0) {
    std::size_t length = 0;
    for (const unsigned char byte : bytes.substr(1, 4)) length = length << 8 | byte;
    out.data += bytes.substr(5, length);
    bytes.remove_prefix(std::min(bytes.size(), 5 + length));
  }
  out.ended_cleanly = bytes.size() >= 5 && bytes[0] == 2;
  return out;
}

Task<> check_reading(std::string_view input, Arrival arrival) {
  auto stream = std::make_unique<ScriptedStream>(input, arrival);
  const Result<> accepted = co_await hvsock_handshake(*stream, 80);
  REQUIRE_SAME(*stream->written, "CONNECT 80\n");
  const auto [line, frames] = cut(input, '\n');
  const bool is_acceptance = contains(input.substr(0, 32), "\n") && line.starts_with("OK ") &&
                             parse_integer<std::uint32_t>(trim(line.substr(3)));
  REQUIRE(static_cast<bool>(accepted) == is_acceptance);
  if (!accepted) co_return;
  REQUIRE_SAME(stream->unread(), frames);

  TunnelStream tunnel(std::move(stream));
  std::string data;
  std::array<char, 200> room{};
  Result<std::size_t> got = co_await tunnel.read(room);
  for (; got && *got > 0; got = co_await tunnel.read(room)) data.append(room.data(), *got);
  const Tunnelled expected = model_tunnel(frames);
  // A long run of empty frames may be refused.
  if (!got && got.error().os_error == EPROTO && contains(frames, std::string(60 * 5, '\0'))) co_return;
  REQUIRE_SAME(data, expected.data);
  REQUIRE(static_cast<bool>(got) == expected.ended_cleanly);
}

Task<> check_writing(std::string_view input) {
  auto stream = std::make_unique<ScriptedStream>("", Arrival::in_pieces);
  const auto output = stream->written;
  TunnelStream tunnel(std::move(stream));
  for (Pieces pieces(input, Arrival::in_pieces); !pieces.rest().empty();) {
    const Result<> written = co_await tunnel.write(pieces.next());
    REQUIRE(written);
  }
  tunnel.shutdown_write();
  co_await tunnel.close();
  const Tunnelled received = model_tunnel(*output);
  REQUIRE(received.ended_cleanly);
  REQUIRE_SAME(received.data, input);
}

Task<> check_tunnel(std::string_view input) {
  co_await check_reading(input, Arrival::whole);
  co_await check_reading(input, Arrival::in_pieces);
  co_await check_writing(input);
}

const Target tunnel_target("tunnel", [](std::string_view input) { run_loop(check_tunnel(input)); });

}  // namespace
}  // namespace envd::fuzz
