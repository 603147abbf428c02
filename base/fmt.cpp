// Debian ships no static fmt. Its body is compiled here once, so that every other file needs <fmt/core.h> alone.
#define FMT_STATIC_THOUSANDS_SEPARATOR ','  // keeps std::locale out of the binary
#include <fmt/format-inl.h>

template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, basic_format_args<format_context>, locale_ref);
template char fmt::detail::decimal_point_impl<char>(locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
