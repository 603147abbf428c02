#include "cli/remote.hpp"

#include <cstdlib>

#include "base/base64.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "rpc/connect/client.hpp"
#include "rpc/errors.hpp"

namespace envd::cli {
namespace {

constexpr std::uint32_t agent_port = 49983;
constexpr Duration dial_limit = 10s;
constexpr std::size_t largest_error = 64 << 10;
constexpr std::size_t largest_document = 16 << 20;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return std::string(trim(value ? value : ""));
}

// Where `envd serve` listens unless told otherwise. The socket comes first, since the agent's user needs no token
// there.
Address default_address() {
  std::vector<std::string> sockets;
  const std::string runtime = variable("XDG_RUNTIME_DIR");
  if (::geteuid() != 0 && !runtime.empty()) sockets.push_back(runtime + "/envd.sock");
  sockets.emplace_back("/run/envd.sock");
  for (const std::string& path : sockets) {
    const auto address = Address::parse("unix://" + path);
    if (address && ::access(path.c_str(), F_OK) == 0) return *address;
  }
  return {.kind = Address::Kind::tcp, .host = "127.0.0.1", .port = agent_port};
}

}  // namespace

void Remote::add_flags(Flags& flags) {
  flags.add({"user,u", "NAME", "act as this user of the guest"}, user_);
  flags.add({"address", "ADDRESS", "the agent or bridge: tcp://, unix://, vsock:// or hvsock:// (ENVD_ADDRESS)"},
            address_text_);
  flags.add({"sandbox", "ID", "the sandbox behind a bridge (ENVD_SANDBOX)"}, sandbox_);
  flags.add({"token-file", "FILE", "holds the token (ENVD_TOKEN_FILE, or the token in ENVD_ACCESS_TOKEN)"},
            token_file_);
}

Result<> Remote::configure() {
  if (address_text_.empty()) address_text_ = variable("ENVD_ADDRESS");
  if (sandbox_.empty()) sandbox_ = variable("ENVD_SANDBOX");
  if (contains(user_, ":")) return fail(Code::invalid_argument, "--user takes a name alone, with no group");
  if (address_text_.empty()) {
    if (uses_bridge()) return fail(Code::invalid_argument, "--sandbox needs the bridge's --address");
    address_ = default_address();
  } else if (to_lower(address_text_).starts_with("https://")) {
    return fail(Code::invalid_argument, "this client has no TLS: reach the bridge on its own host, or by ssh -L");
  } else {
    TRY_LET(address, Address::parse(address_text_));
    address_ = std::move(address);
  }
  return read_token();
}

Result<> Remote::read_token() {
  const std::string given = variable("ENVD_ACCESS_TOKEN");
  if (token_file_.empty() && given.empty()) token_file_ = variable("ENVD_TOKEN_FILE");
  if (token_file_.empty() && given.empty()) return {};
  TRY_LET(token, token_file_.empty() ? clean_secret(given, "ENVD_ACCESS_TOKEN") : read_secret_file(token_file_));
  token_ = std::move(token);
  return {};
}

http::Headers Remote::headers() const {
  http::Headers headers;
  headers.add("X-Envd-Extensions", "1");
  if (has_token()) headers.add("X-Access-Token", token_);
  if (!user_.empty()) headers.add("Authorization", "Basic " + to_base64(user_ + ":"));
  if (uses_bridge()) {
    headers.add("E2b-Sandbox-Id", sandbox_);
    headers.add("E2b-Sandbox-Port", std::to_string(agent_port));
  }
  return headers;
}

http::RequestHead Remote::request(std::string_view method, std::string_view path, http::Query query) const {
  if (!user_.empty()) query.add("username", user_);
  const std::string text = query.to_string();
  return {std::string(method), fmt::format("{}{}{}", path, text.empty() ? "" : "?", text), headers()};
}

Task<Result<Connection>> Remote::connect() {
  while (!idle_.empty()) {
    Connection connection = std::move(idle_.back());
    idle_.pop_back();
    if (connection->reusable()) co_return connection;
  }
  co_return co_await http::Client::open(address_, dial_limit);
}

Task<Result<>> Remote::call(std::string_view method, MessageRef request, MessageRef response) {
  CO_TRY_LET(connection, co_await connect());
  Result<> outcome = co_await rpc::call_unary(*connection, std::string(method), headers(), request, response);
  idle_.push_back(std::move(connection));
  co_return outcome;
}

Task<Result<Connection>> Remote::open(http::RequestHead head, std::string_view body) {
  CO_TRY_LET(connection, co_await connect());
  // Ignore write errors: a server that refuses early may stop reading, and its response is the more useful error.
  static_cast<void>(co_await connection->send(std::move(head), body));
  CO_TRY(co_await read_success(*connection));
  co_return std::move(connection);
}

Task<Result<std::string>> Remote::get(std::string_view path, http::Query query) {
  CO_TRY_LET(connection, co_await open(request("GET", path, std::move(query))));
  CO_TRY_LET(body, co_await connection->read_whole_body(largest_document));
  idle_.push_back(std::move(connection));
  co_return std::move(body);
}

Task<Result<>> read_success(http::Client& client) {
  CO_TRY_LET(head, co_await client.read_head());
  if (head.status < 300) co_return {};
  const auto body = co_await client.read_whole_body(largest_error);
  co_return error_from_response(head.status, body ? *body : "");
}

}  // namespace envd::cli
