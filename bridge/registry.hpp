#pragma once

#include <map>
#include <string>
#include <string_view>

#include "bridge/sandbox.hpp"
#include "rpc/signature.hpp"

namespace envd::bridge {

// The sandboxes of this host, by id. The proxy reads it; the API writes it.
class Registry {
 public:
  using Entries = std::map<std::string, SandboxPtr, std::less<>>;

  // These two see only what is running or paused, and otherwise give null.
  SandboxPtr find(std::string_view id) const;
  SandboxPtr find_signer(const SignedUrl& url) const;

  // In any state: an id is taken from the start of a launch to the end of the kill.
  SandboxPtr entry(std::string_view id) const;
  const Entries& entries() const { return entries_; }

  SandboxPtr add(SandboxRecord record);
  void remove(const Sandbox& sandbox) { entries_.erase(sandbox.id()); }

 private:
  Entries entries_;
};

}  // namespace envd::bridge
