#include "fs/staged_name.hpp"

#include "base/secret.hpp"

namespace envd::fs {
namespace {

constexpr std::string_view new_prefix = ".envd-new-";
constexpr std::string_view replacement_prefix = ".envd-replace-";
constexpr std::size_t id_size = 16;

bool has_form(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && name.size() == prefix.size() + id_size;
}

}  // namespace

std::string make_staged_name(bool replaces) {
  return std::string(replaces ? replacement_prefix : new_prefix) + random_id(id_size);
}

bool is_staged_name(std::string_view name) { return has_form(name, new_prefix) || is_staged_replacement(name); }
bool is_staged_replacement(std::string_view name) { return has_form(name, replacement_prefix); }

}  // namespace envd::fs
