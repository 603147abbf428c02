#include "bridge/registry.hpp"

namespace envd::bridge {

SandboxPtr Registry::entry(std::string_view id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : found->second;
}

SandboxPtr Registry::find(std::string_view id) const {
  SandboxPtr sandbox = entry(id);
  return sandbox && sandbox->visible() ? sandbox : nullptr;
}

SandboxPtr Registry::find_signer(const SignedUrl& url) const {
  const auto was_signed_with = url.token_test();
  for (const auto& [id, sandbox] : entries_) {
    if (sandbox->visible() && was_signed_with(sandbox->record().access_token)) return sandbox;
  }
  return nullptr;
}

SandboxPtr Registry::add(SandboxRecord record) {
  auto sandbox = std::make_shared<Sandbox>(std::move(record));
  return entries_[sandbox->id()] = sandbox;
}

}  // namespace envd::bridge
