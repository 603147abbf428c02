#include "cli/session/detach_key.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace envd::cli {

Result<DetachKey> DetachKey::parse(std::string_view text) {
  const std::string name = to_lower(trim(text));
  DetachKey parsed;
  parsed.key_ = 0;
  if (name == "none") return parsed;
  for (const std::string_view prefix : {"ctrl-", "ctrl+", "^"}) {
    if (name.size() == prefix.size() + 1 && name.starts_with(prefix)) parsed.key_ = name.back();
  }
  // Ctrl-[ is the escape character, with which every arrow key begins.
  const char key = to_upper(parsed.key_);
  if (key >= '@' && key <= '_' && key != '[') return parsed;
  return fail(Code::invalid_argument, "'{}' is not a key such as ctrl-] or ctrl-q, nor 'none'", text);
}

std::size_t DetachKey::find_in(std::string_view typed) const {
  if (key_ == 0) return std::string_view::npos;
  const int code = static_cast<unsigned char>(key_);
  return std::min({typed.find(static_cast<char>(code & 0x1F)),
                   typed.find(fmt::format("\x1b[27;5;{}~", code)),  // xterm's modifyOtherKeys
                   typed.find(fmt::format("\x1b[{};5u", code))});   // kitty's protocol
}

}  // namespace envd::cli
