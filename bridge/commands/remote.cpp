#include "bridge/commands/remote.hpp"

#include <netdb.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/tls/tls.hpp"
#include "rpc/errors.hpp"
#include "rpc/http/url.hpp"
#include "rpc/socket.hpp"

namespace envd::bridge {
namespace {

constexpr Duration dial_time = 10s;
// Longer than a bridge gives a launcher or a guest by default.
constexpr Duration answer_time = 10min;
constexpr std::size_t largest_answer = 256 << 20;

struct Place {
  std::vector<Address> addresses;
  std::string authority = "localhost";
  bool encrypted = false;
};

Result<Place> locate(std::string_view url) {
  Place place;
  const std::string scheme = to_lower(cut(url, ':').first);
  place.encrypted = scheme == "https";
  if (!contains(url, "://")) {
    return fail(Code::invalid_argument, "the bridge's URL '{}' needs http://, https:// or unix:// in front", url);
  }
  if (!place.encrypted && scheme != "http") {
    TRY_LET(address, Address::parse(url));
    place.addresses.push_back(std::move(address));
    return place;
  }
  place.authority = cut(url.substr(scheme.size() + 3), '/').first;
  const std::string host(http::host_without_port(place.authority));
  const std::string_view port_text = cut(std::string_view(place.authority).substr(host.size()), ':').second;
  const std::string_view usual_port = place.encrypted ? "443" : "80";
  const auto port = parse_integer<std::uint16_t>(port_text.empty() ? usual_port : port_text);
  if (!port) return fail(Code::invalid_argument, "'{}' has a bad port", url);

  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return fail(Code::unavailable, "cannot find {}: {}", host, ::gai_strerror(error));
  }
  for (const addrinfo* each = found; each; each = each->ai_next) {
    std::array<char, NI_MAXHOST> ip{};
    ::getnameinfo(each->ai_addr, each->ai_addrlen, ip.data(), ip.size(), nullptr, 0, NI_NUMERICHOST);
    place.addresses.push_back({.kind = Address::Kind::tcp, .host = ip.data(), .port = *port});
  }
  ::freeaddrinfo(found);
  return place;
}

Task<Result<std::unique_ptr<Stream>>> connect(const Place& place) {
  Result<std::unique_ptr<Stream>> stream = fail(Code::unavailable, "{} has no address", place.authority);
  for (const Address& address : place.addresses) {
    if (!stream) stream = co_await dial(address, dial_time);
  }
  if (!stream || !place.encrypted) co_return std::move(stream);
  const TlsTrust trust = TlsTrust::system();
  co_return co_await trust.connect(std::move(*stream), std::string(http::host_without_port(place.authority)));
}

Task<Result<http::Response>> fetch(const Place& place, http::RequestHead head, std::string_view body) {
  CO_TRY_LET(stream, co_await connect(place));
  http::Client client(std::move(stream));
  co_return co_await client.fetch(std::move(head), body, largest_answer);
}

}  // namespace

void Remote::add_flags(Flags& flags) {
  flags.add({"url", "URL", "the bridge: http://HOST:PORT, https://HOST:PORT or unix:///PATH"}, url_);
  flags.add({"api-key-file", "FILE", "holds the API key (or set ENVD_BRIDGE_API_KEY)"}, key_file_);
}

Result<http::Response> Remote::call(std::string method, std::string target, std::string_view body) const {
  return run_loop(send(std::move(method), std::move(target), "application/json", body));
}

Result<std::vector<std::string>> Remote::list_sandboxes() const {
  std::vector<std::string> pages;
  std::string next;
  do {
    TRY_LET(page, call("GET", "/v2/sandboxes?order=asc&nextToken=" + http::percent_encode(next)));
    next = page.head.headers.get("X-Next-Token");
    pages.push_back(std::move(page.body));
  } while (!next.empty());
  return pages;
}

Task<Result<http::Response>> Remote::send(std::string method, std::string target, std::string_view content_type,
                                          std::string_view body) const {
  // A shell that is set up for the SDKs will do. The two go together, so that one bridge never gets another's key.
  const char* sdk_url = std::getenv("E2B_API_URL");
  const char* sdk_key = std::getenv("E2B_API_KEY");
  const bool as_sdk = url_.empty() && sdk_url && sdk_key;
  if (url_.empty() && !as_sdk) co_return fail(Code::invalid_argument, "no bridge: give --url, or set ENVD_BRIDGE_URL");
  if (key_.empty()) {
    CO_TRY_LET(key, as_sdk ? clean_secret(sdk_key, "E2B_API_KEY") : read_api_key(key_file_));
    key_ = std::move(key);
  }
  CO_TRY_LET(place, locate(trim(as_sdk ? sdk_url : url_)));

  http::RequestHead head{std::move(method), std::move(target)};
  head.headers.add("Host", place.authority);
  head.headers.add("X-API-Key", key_);
  if (!body.empty()) head.headers.add("Content-Type", content_type);
  auto answer = co_await within(answer_time, fetch(place, std::move(head), body));
  if (!answer) co_return fail(Code::deadline_exceeded, "the bridge did not answer");
  if (*answer && (*answer)->head.status / 100 != 2)
    co_return error_from_response((*answer)->head.status, (*answer)->body);
  co_return std::move(*answer);
}

}  // namespace envd::bridge
