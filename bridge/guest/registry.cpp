#include "bridge/guest/registry.hpp"

#include <algorithm>

#include "base/utf8.hpp"

namespace envd::bridge {

Result<> check_sandbox_id(std::string_view id) {
  constexpr std::size_t longest = 57;
  const auto allowed = [](char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || c == '-'; };
  if (!id.empty() && id.size() <= longest && id[0] != '-' && std::ranges::all_of(id, allowed)) return {};
  return fail(Code::invalid_argument,
              "'{}' is not a sandbox id: use up to {} lower-case letters, digits and hyphens, with no hyphen first",
              excerpt(id), longest);
}

void Registry::add(const EndpointPtr& endpoint) {
  if (find(endpoint->id()) == endpoint) return;
  remove(*endpoint);
  endpoints_[endpoint->id()] = endpoint;
  for (Observer* observer : observers_) observer->added(endpoint);
}

void Registry::remove(const Endpoint& endpoint) {
  if (endpoints_.erase(endpoint.id()) == 0) return;
  for (Observer* observer : observers_) observer->removed(endpoint);
}

EndpointPtr Registry::find(std::string_view id) const {
  const auto found = endpoints_.find(id);
  return found == endpoints_.end() ? nullptr : found->second;
}

EndpointPtr Registry::find_signer(const SignedUrl& url) const {
  const auto was_signed_with = url.token_test();
  for (const auto& [id, endpoint] : endpoints_) {
    if (was_signed_with(endpoint->access().access_token)) return endpoint;
  }
  return nullptr;
}

}  // namespace envd::bridge
