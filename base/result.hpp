// Expected failures are values. Exceptions are for bugs and exhausted memory, and are caught once per request.
#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <fmt/core.h>

namespace envd {

// What kind of failure it is. The names and numbers are those of Connect and gRPC.
enum class Code {
  canceled = 1,
  unknown,
  invalid_argument,
  deadline_exceeded,
  not_found,
  already_exists,
  permission_denied,
  resource_exhausted,
  failed_precondition,
  aborted,
  out_of_range,
  unimplemented,
  internal,
  unavailable,
  data_loss,
  unauthenticated,
};

struct Error {
  Error(Code kind, std::string text, int errno_value = 0);
  // Out of line, because every TRY would otherwise carry an inlined copy.
  Error(const Error&);
  Error(Error&&) noexcept;
  Error& operator=(const Error&);
  Error& operator=(Error&&) noexcept;
  ~Error();  // NOLINT(performance-trivially-destructible)

  [[nodiscard]] Error with_code(Code kind) const;
  [[nodiscard]] Error with_status(int http_status) const;
  // Returns "<context>: <message>".
  [[nodiscard]] Error with_context(std::string_view context) const;

  Code code;
  int os_error;    // errno, or 0
  int status = 0;  // overrides the code's default HTTP status in a REST response, unless 0
  std::string message;
};

namespace detail {
Error make_error(Code code, fmt::string_view format, fmt::format_args args);
Error make_os_error(int errno_value, fmt::string_view format, fmt::format_args args);
}  // namespace detail

template <class... Args>
[[nodiscard]] Error fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  return detail::make_error(code, format, fmt::make_format_args(args...));
}

// Returns "<what>: <description of errno>". This is the one place where an errno becomes a code.
template <class... Args>
[[nodiscard]] Error os_error(int errno_value, fmt::format_string<Args...> what, Args&&... args) {
  return detail::make_os_error(errno_value, what, fmt::make_format_args(args...));
}

// NOLINTBEGIN(google-explicit-constructor)
template <class T = void>
class [[nodiscard]] Result {
 public:
  Result(Error error) : error_(std::move(error)) {}
  Result(T&& value) : value_(std::move(value)) {}
  template <class U>
    requires(std::is_convertible_v<U, T> && !std::is_same_v<std::remove_cvref_t<U>, Result> &&
             !std::is_same_v<std::remove_cvref_t<U>, Error>)
  Result(U&& value) : value_(std::in_place, std::forward<U>(value)) {}

  explicit operator bool() const { return !error_; }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }
  Error& error() { return *error_; }
  const Error& error() const { return *error_; }

 private:
  std::optional<T> value_;
  std::optional<Error> error_;
};

// `return {};` is success.
template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_; }
  Error& error() { return *error_; }
  const Error& error() const { return *error_; }

 private:
  std::optional<Error> error_;
};
// NOLINTEND(google-explicit-constructor)

}  // namespace envd

// TRY(f()) returns f's error, if it has one. TRY_LET(x, f()) also declares x, a reference to the value.
// Coroutines use the CO_ forms.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ENVD_TRY(leave, ...)                                  \
  do {                                                        \
    auto&& envd_outcome = (__VA_ARGS__);                      \
    if (!envd_outcome) leave std::move(envd_outcome.error()); \
  } while (false)
#define ENVD_TRY_LET(leave, name, ...)                          \
  auto name##_outcome = (__VA_ARGS__);                          \
  if (!name##_outcome) leave std::move(name##_outcome.error()); \
  auto& name = *name##_outcome
#define TRY(...) ENVD_TRY(return, __VA_ARGS__)
#define TRY_LET(name, ...) ENVD_TRY_LET(return, name, __VA_ARGS__)
#define CO_TRY(...) ENVD_TRY(co_return, __VA_ARGS__)
#define CO_TRY_LET(name, ...) ENVD_TRY_LET(co_return, name, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
