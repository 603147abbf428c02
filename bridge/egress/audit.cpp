#include "bridge/egress/audit.hpp"

#include <algorithm>
#include <bit>

#include "base/log.hpp"
#include "base/utf8.hpp"
#include "bridge/metrics/metrics.hpp"

namespace envd::egress {
namespace {

constexpr std::size_t max_refusals = 64;
constexpr std::size_t longest_text = 320;

}  // namespace

void Audit::record(Decision decision) {
  for (std::string* text : {&decision.destination, &decision.request, &decision.rule, &decision.reason}) {
    *text = printable(std::string_view(*text).substr(0, longest_text));
  }
  ++bridge::metrics().egress_decisions[{decision.kind, decision.outcome}];
  log::info("egress", {{"sandboxID", sandbox_.id()},
                       {"kind", decision.kind},
                       {"outcome", decision.outcome},
                       {"destination", decision.destination},
                       {"request", decision.request},
                       {"rule", decision.rule},
                       {"reason", decision.reason}});
  if (decision.outcome == "allowed") return;

  std::int64_t count = 1;
  if (const auto same = std::ranges::find(refusals_, decision, &Refusal::decision); same != refusals_.end()) {
    count += same->count;
    refusals_.erase(same);
  }
  // Log only when the count is a power of two, or a program that retries would flood the sandbox's log.
  if (decision.outcome == "refused" && std::has_single_bit(static_cast<std::uint64_t>(count))) {
    const StringMap fields = {{"kind", std::string(decision.kind)},
                              {"destination", decision.destination},
                              {"rule", decision.rule},
                              {"reason", decision.reason},
                              {"count", std::to_string(count)}};
    logs_->add(sandbox_, {Timestamp::now(), "warn", "egress", "egress refused", fields});
  }
  if (refusals_.size() == max_refusals) refusals_.pop_back();
  refusals_.insert(refusals_.begin(), {std::move(decision), Timestamp::now(), count});
}

}  // namespace envd::egress
