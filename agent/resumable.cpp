#include "agent/resumable.hpp"

namespace envd::agent {

std::string save_as_bytes(MessageRef state) {
  std::string bytes;
  encode_proto(state, bytes, {.plain = true});
  return bytes;
}

}  // namespace envd::agent
