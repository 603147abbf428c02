#include "base/result.hpp"

#include <cstring>

#include "base/text.hpp"

namespace envd {
namespace {

constexpr Code to_code(int errno_value) {
  switch (errno_value) {
    case ENOENT: return Code::not_found;
    case EEXIST: return Code::already_exists;
    case EACCES:
    case EPERM: return Code::permission_denied;
    case ENAMETOOLONG: return Code::invalid_argument;
    case EMFILE:
    case ENFILE: return Code::resource_exhausted;
    default: return Code::internal;
  }
}

}  // namespace

Error::Error(Code kind, std::string text, int errno_value)
    : code(kind), os_error(errno_value), message(std::move(text)) {}
Error::Error(const Error&) = default;
Error::Error(Error&&) noexcept = default;
Error& Error::operator=(const Error&) = default;
Error& Error::operator=(Error&&) noexcept = default;
Error::~Error() = default;

Error Error::with_code(Code kind) const {
  Error changed = *this;
  changed.code = kind;
  return changed;
}

Error Error::with_status(int http_status) const {
  Error changed = *this;
  changed.status = http_status;
  return changed;
}

Error Error::with_context(std::string_view context) const {
  Error changed = *this;
  changed.message = fmt::format("{}: {}", context, message);
  return changed;
}

Error detail::make_error(Code code, fmt::string_view format, fmt::format_args args) {
  return {code, fmt::vformat(format, args)};
}

Error detail::make_os_error(int errno_value, fmt::string_view format, fmt::format_args args) {
  const char* known = ::strerrordesc_np(errno_value);
  std::string reason = known ? known : fmt::format("error {}", errno_value);
  reason[0] = to_lower(reason[0]);
  return {to_code(errno_value), fmt::format("{}: {}", fmt::vformat(format, args), reason), errno_value};
}

}  // namespace envd
