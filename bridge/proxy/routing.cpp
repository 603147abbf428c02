#include "bridge/proxy/routing.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/guest/registry.hpp"
#include "rpc/control_routes.hpp"

namespace envd::bridge {
namespace {

using Found = Result<std::optional<Destination>>;

constexpr int max_decodings = 4;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_number(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

Found destination(std::string_view id, std::string_view port, RoutedBy by, std::string target) {
  TRY(check_sandbox_id(id));
  const auto number = parse_integer<std::uint16_t>(port);
  if (!number || *number == 0) return fail(Code::invalid_argument, "'{}' is not a port", excerpt(port));
  return Destination{std::string(id), *number, by, std::move(target)};
}

std::string_view bare_name(std::string_view host) {
  host = cut(host, ':').first;
  if (host.ends_with('.')) host.remove_suffix(1);
  return host;
}

Found by_host(const Naming& request, std::string_view domain) {
  const auto [label, parent] = cut(bare_name(request.host), '.');
  const auto [port, id] = cut(label, '-');
  if (parent.empty() || !contains(label, "-") || !is_number(port)) return std::nullopt;
  if (!domain.empty() && !equals_ignoring_case(parent, bare_name(domain))) return std::nullopt;
  return destination(to_lower(id), port, RoutedBy::host, std::string(request.target));
}

// Takes "/segment" off the front.
std::string_view take_segment(std::string_view& target) {
  if (!target.starts_with('/')) return {};
  const std::string_view segment = target.substr(1, target.find_first_of("/?", 1) - 1);
  target.remove_prefix(segment.size() + 1);
  return segment;
}

Found by_path(std::string_view target) {
  const std::string_view first = take_segment(target);
  auto [port, id] = cut(first, '-');
  if (first == "sandbox") {
    id = take_segment(target);
    port = take_segment(target);
  } else if (!contains(first, "-") || !is_number(port)) {
    return std::nullopt;
  }
  return destination(id, port, RoutedBy::path, fmt::format("{}{}", target.starts_with('/') ? "" : "/", target));
}

Found by_headers(const Naming& request) {
  if (request.id_header.empty() && request.port_header.empty()) return std::nullopt;
  if (request.id_header.empty() || request.port_header.empty()) {
    return fail(Code::invalid_argument, "E2b-Sandbox-Id and E2b-Sandbox-Port must be sent together");
  }
  TRY_LET(named, destination(request.id_header, request.port_header, RoutedBy::headers, std::string(request.target)));
  // Some releases of E2B's Python SDK send the headers with this API call too.
  const std::string_view path = cut(request.target, '?').first;
  if (named->port == agent_port && path == fmt::format("/sandboxes/{}/connect", named->sandbox_id)) return std::nullopt;
  // An SDK whose base URL holds the path prefix sends the headers as well.
  Found prefix = by_path(request.target);
  if (prefix && *prefix && (*prefix)->sandbox_id == named->sandbox_id) named->target = std::move((*prefix)->target);
  return std::move(named);
}

// Lenient percent-decoding that never fails, since a lenient decoder in the guest would not fail either.
std::string decode_what_decodes(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool escape = text[i] == '%' && i + 2 < text.size();
    const auto byte = escape ? parse_integer<unsigned char>(text.substr(i + 1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text[i];
    if (byte) i += 2;
  }
  return decoded;
}

// True if the path so much as passes through an internal route while its dot segments are resolved.
bool visits_internal_route(std::string path) {
  std::ranges::replace(path, '\\', '/');
  std::size_t depth = 0;
  for (const std::string_view segment : split(path, '/')) {
    const std::string name = to_lower(trim(segment.substr(0, segment.find_first_of({";#?\0", 4}))));
    if (name == "..") {
      if (depth > 0) --depth;
    } else if (!name.empty() && name != ".") {
      if (depth++ == 0 && std::ranges::count(control_routes, "/" + name) > 0) return true;
    }
  }
  return false;
}

}  // namespace

Found find_destination(const Naming& request, std::string_view domain) {
  if (Found found = by_host(request, domain); !found || *found) return found;
  if (Found found = by_headers(request); !found || *found) return found;
  return by_path(request.target);
}

bool is_internal_route(std::string_view target) {
  std::string path(cut(target, '?').first);
  for (int round = 0; round <= max_decodings; ++round) {
    if (visits_internal_route(path)) return true;
    std::string decoded = decode_what_decodes(path);
    if (decoded == path) break;
    path = std::move(decoded);
  }
  return false;
}

}  // namespace envd::bridge
