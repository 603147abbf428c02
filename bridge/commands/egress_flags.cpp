#include "bridge/commands/egress_flags.hpp"

#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::bridge {
namespace {

// Commas or white space separate entries. @FILE stands for those in a file, where # starts a comment.
Result<std::vector<std::string>> entries_of(std::string_view list) {
  Result<std::string> text = std::string(list);
  if (trim(list).starts_with('@')) text = read_file(std::string(trim(list).substr(1)));
  TRY(text);
  std::vector<std::string> entries;
  for (const std::string_view line : lines(*text)) {
    for (const std::string_view piece : split(cut(line, '#').first, ',')) {
      for (const std::string_view entry : words(piece)) entries.emplace_back(entry);
    }
  }
  return entries;
}

// The ceiling is the --egress-only allowlist. An empty list still sets one, which allows nothing.
Result<> add_to_ceiling(egress::Bounds& bounds, const std::vector<std::string>& entries) {
  if (!bounds.ceiling) bounds.ceiling.emplace();
  for (const std::string& entry : entries) {
    if (bounds.ceiling->add(entry)) continue;
    return fail(Code::invalid_argument, "'{}' is not an IPv4 address, a range, a host name or *.suffix",
                excerpt(entry));
  }
  return {};
}

Result<> add_to_reach(egress::Bounds& bounds, const std::vector<std::string>& entries) {
  for (const std::string& entry : entries) {
    const std::optional<egress::Range> range = egress::Range::parse(entry);
    if (!range || !egress::is_private(*range)) {
      return fail(Code::invalid_argument,
                  "'{}' is not within 10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12 or 192.168.0.0/16", excerpt(entry));
    }
    bounds.reach.push_back(*range);
  }
  return {};
}

}  // namespace

EgressFlags::EgressFlags(Flags& flags) {
  flags.add({"egress", "", "let guests reach the internet, under their rules"}, options_.enabled);
  const auto add_list = [&](FlagSpec spec, auto add_to) {
    const auto set = [this, spec, add_to](std::string_view list) -> Result<> {
      TRY_LET(entries, entries_of(list));
      lists_.push_back(fmt::format("--{}={}", spec.name, join(entries, ",")));
      return add_to(options_.bounds, entries);
    };
    flags.add(spec, set, true);
  };
  add_list({"egress-only", "LIST", "names and ranges, or @FILE: no sandbox reaches more; may be repeated"},
           add_to_ceiling);
  add_list({"egress-reach", "CIDR", "open a private range to guests; may be repeated"}, add_to_reach);
  flags.add({"egress-proxy", "URL", "send all of it through this http:// or socks5:// proxy"}, proxy_);
  flags.add({"egress-proxy-resolves", "", "give that proxy names, and resolve none here"}, options_.proxy_resolves);
}

std::vector<std::string> EgressFlags::spelled_out() const {
  std::vector<std::string> flags = lists_;
  if (options_.enabled) flags.emplace_back("--egress");
  if (options_.proxy_resolves) flags.emplace_back("--egress-proxy-resolves");
  return flags;
}

Result<egress::Options> EgressFlags::options() const {
  egress::Options options = options_;
  if (!options.enabled && (options.bounds.ceiling || !options.bounds.reach.empty() || !proxy_.empty())) {
    return fail(Code::invalid_argument, "--egress-only, --egress-reach and --egress-proxy need --egress");
  }
  if (proxy_.empty()) {
    if (options.proxy_resolves) return fail(Code::invalid_argument, "--egress-proxy-resolves needs --egress-proxy");
    return options;
  }
  // Parsed here and not by the flag, whose error would quote a password.
  Result<egress::UpstreamProxy> proxy = egress::UpstreamProxy::parse(proxy_);
  if (!proxy) return proxy.error().with_context("--egress-proxy");
  options.proxy = std::move(*proxy);
  return options;
}

}  // namespace envd::bridge
