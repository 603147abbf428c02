#include "bridge/egress/worker/big_endian.hpp"

namespace envd::egress {

Task<Result<std::string>> read_exactly(Stream& stream, std::size_t count) {
  std::string bytes(count, '\0');
  for (std::span<char> rest = bytes; !rest.empty();) {
    CO_TRY_LET(size, co_await stream.read(rest));
    if (size == 0) co_return fail(Code::unavailable, "the connection ended");
    rest = rest.subspan(size);
  }
  co_return bytes;
}

Task<Result<std::string>> read_field(Stream& stream, std::size_t width) {
  CO_TRY_LET(length, co_await read_exactly(stream, width));
  co_return co_await read_exactly(stream, BigEndianReader(length).number(width));
}

}  // namespace envd::egress
