#include "bridge/commands/remote.hpp"

#include <array>
#include <cstdlib>
#include <vector>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/call.hpp"
#include "bridge/cluster/resolve.hpp"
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

Result<Remote::Server> locate(std::string_view url) {
  Remote::Server server;
  const std::string scheme = to_lower(cut(url, ':').first);
  server.encrypted = scheme == "https";
  if (!contains(url, "://")) {
    return fail(Code::invalid_argument, "the bridge's URL '{}' needs http://, https:// or unix:// in front", url);
  }
  if (!server.encrypted && scheme != "http") {
    TRY_LET(address, Address::parse(url));
    server.addresses.push_back(std::move(address));
    return server;
  }
  server.authority = cut(url.substr(scheme.size() + 3), '/').first;
  TRY_LET(addresses, resolve(server.authority, server.encrypted ? 443 : 80));
  server.addresses = std::move(addresses);
  return server;
}

Task<Result<std::unique_ptr<Stream>>> connect_to(const Remote::Server& server) {
  Result<std::unique_ptr<Stream>> stream = fail(Code::unavailable, "{} has no address", server.authority);
  for (const Address& address : server.addresses) {
    if (!stream) stream = co_await dial(address, dial_time);
  }
  if (!stream || !server.encrypted) co_return std::move(stream);
  const TlsTrust trust = TlsTrust::system();
  co_return co_await trust.connect(std::move(*stream), std::string(http::host_without_port(server.authority)));
}

Task<Result<http::Response>> fetch(const Remote::Server& server, http::RequestHead head, std::string_view body) {
  CO_TRY_LET(stream, co_await connect_to(server));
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

Result<std::vector<ListedSandbox>> Remote::list_sandboxes() const {
  std::vector<ListedSandbox> sandboxes;
  std::string next;
  do {
    TRY_LET(page, call("GET", "/v2/sandboxes?order=asc&nextToken=" + http::percent_encode(next)));
    next = page.head.headers.get("X-Next-Token");
    TRY(from_plain_json(page.body, sandboxes));
  } while (!next.empty());
  return sandboxes;
}

Result<> Remote::prepare() const {
  if (server_) return {};
  // Fall back on the SDKs' variables. Both must be set, so that one bridge's key is never sent to another.
  const char* sdk_url = std::getenv("E2B_API_URL");
  const char* sdk_key = std::getenv("E2B_API_KEY");
  const bool as_sdk = url_.empty() && sdk_url && sdk_key;
  if (url_.empty() && !as_sdk) return fail(Code::invalid_argument, "no bridge: give --url, or set ENVD_BRIDGE_URL");
  if (as_sdk && key_file_.empty()) {
    TRY_LET(key, clean_secret(sdk_key, "E2B_API_KEY"));
    key_ = std::move(key);
  } else {
    TRY_LET(keys, read_keys(key_file_));
    key_ = keys.preferred();
  }
  TRY_LET(server, locate(trim(as_sdk ? sdk_url : url_)));
  server_ = std::move(server);
  return {};
}

Task<Result<std::unique_ptr<Stream>>> Remote::connect() const {
  CO_TRY(prepare());
  co_return co_await connect_to(*server_);
}

Task<Result<http::Response>> Remote::send(std::string method, std::string target, std::string_view content_type,
                                          std::string_view body) const {
  CO_TRY(prepare());
  http::RequestHead head{std::move(method), std::move(target)};
  head.headers.add("Host", server_->authority);
  head.headers.add("X-API-Key", key_);
  if (!body.empty()) head.headers.add("Content-Type", content_type);
  auto answer = co_await within(answer_time, fetch(*server_, std::move(head), body));
  if (!answer) co_return fail(Code::deadline_exceeded, "the bridge did not answer");
  if (*answer && (*answer)->head.status / 100 != 2)
    co_return error_from_response((*answer)->head.status, (*answer)->body);
  if (const std::string_view missing = *answer ? (*answer)->head.headers.get(missing_nodes_header) : "";
      missing != std::exchange(missing_nodes_, missing) && !missing.empty())
    (void)write_all(STDERR_FILENO,
                    fmt::format("envd-bridge: this leaves out nodes that did not answer: {}\n", printable(missing)));
  co_return std::move(*answer);
}

}  // namespace envd::bridge
