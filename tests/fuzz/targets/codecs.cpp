// Both codecs: whatever one of them accepts survives a trip through either.
#include "base/utf8.hpp"
#include "fuzz.hpp"
#include "rpc/codec/codec.hpp"
#include "rpc/messages/filesystem.hpp"
#include "rpc/messages/process.hpp"

namespace envd::fuzz {
namespace {

// Every kind of field that the codecs support, including lists of numbers and of times, which no call uses.
struct EveryKind {
  bool boolean = false;
  std::int32_t int32 = 0;
  std::int32_t sint32 = 0;
  std::optional<std::uint32_t> uint32;
  std::vector<std::int64_t> int64;
  double real = 0;
  std::vector<std::string> bytes;
  std::vector<Timestamp> times;
  StringMap map;
  std::uint64_t bits = 0;

  void describe(Fields& f) {
    f.add(1, "boolean", boolean).add(2, "int32", int32).zigzag(3, "sint32", sint32).add(4, "uint32", uint32);
    f.add(5, "int64", int64).add(6, "real", real).bytes(7, "bytes", bytes).add(8, "times", times).add(9, "map", map);
    f.bits(10, "bits", bits);
  }
};

std::string encoded(Codec codec, MessageRef message, const Style& style = {}) {
  std::string bytes;
  encode(codec, message, bytes, style);
  return bytes;
}

template <class T>
void check_message(Codec from, std::string_view input) {
  T message;
  if (const Result<> read = decode(from, input, message); !read) {
    REQUIRE(read.error().code == Code::invalid_argument && is_utf8(read.error().message));
    return;
  }
  const std::string binary = encoded(Codec::proto, message);
  T from_binary;
  REQUIRE(decode_proto(binary, from_binary));
  REQUIRE_SAME(encoded(Codec::proto, from_binary), binary);

  const std::string json = to_json(message);
  REQUIRE(is_utf8(json));
  REQUIRE_SAME(to_json(from_binary), json);
  T from_json;
  REQUIRE(decode_json(json, from_json));
  // JSON cannot represent NaN or infinity.
  if (json.find("\"real\":null") == std::string::npos) REQUIRE_SAME(to_json(from_json), json);
}

constexpr std::array message_checks{check_message<EveryKind>,
                                    check_message<msg::StartRequest>,
                                    check_message<msg::EventResponse>,
                                    check_message<msg::ListResponse>,
                                    check_message<msg::StreamInputRequest>,
                                    check_message<msg::SendSignalRequest>,
                                    check_message<msg::ListDirResponse>,
                                    check_message<msg::WatchDirResponse>};

// The first byte chooses the message and the codec: '0' to '7' are JSON, and '8' to '?' are binary.
void check_codecs(std::string_view input) {
  if (!input.empty()) message_checks[input[0] & 7](input[0] & 8 ? Codec::proto : Codec::json, input.substr(1));
}

const Target codecs_target("codecs", check_codecs);

}  // namespace
}  // namespace envd::fuzz
