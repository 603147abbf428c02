// A sandbox's CPU, memory and disk usage. The guest is sampled only on request, so an unwatched sandbox costs nothing.
#include <limits>

#include "base/text.hpp"
#include "bridge/api/call.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t kept_samples = 120;

Task<Result<>> take_sample(Sandbox& sandbox, Duration limit) {
  const std::shared_ptr<Guest> guest = sandbox.endpoint()->guest();
  if (!guest) co_return {};
  CO_TRY_LET(usage, co_await sample_usage(*guest, sandbox.record().access.access_token, limit));
  std::vector<Usage>& history = sandbox.usage;
  if (!history.empty() && history.back().time == usage.time) history.pop_back();
  if (history.size() == kept_samples) history.erase(history.begin());
  history.push_back(usage);
  co_return {};
}

Result<std::int64_t> read_time(const Call& call, std::string_view name, std::int64_t otherwise) {
  const auto text = call.query.find(name);
  if (!text) return otherwise;
  if (const auto seconds = parse_integer<std::int64_t>(*text)) return *seconds;
  return fail(Code::invalid_argument, "{} must be Unix seconds", name);
}

// A sample with E2B's field names, which differ from those of the agent's /metrics.
struct UsageView {
  Usage usage;
  Timestamp time{usage.time, 0};

  void describe(Fields& f) {
    f.add("timestamp", time).add("timestampUnix", usage.time).add("cpuCount", usage.cpu_count);
    f.add("cpuUsedPct", usage.cpu_percent).add("memUsed", usage.memory_used).add("memTotal", usage.memory_total);
    f.add("memCache", usage.memory_cache).add("diskUsed", usage.disk_used).add("diskTotal", usage.disk_total);
  }
};

}  // namespace

Task<Result<Reply>> get_sandbox_metrics(Call& call) {
  CO_TRY_LET(start, read_time(call, "start", 0));
  CO_TRY_LET(end, read_time(call, "end", std::numeric_limits<std::int64_t>::max()));
  CO_TRY_LET(sandbox, call.services.fleet.find(call.id));
  const Result<> sampled = co_await take_sample(*sandbox, call.services.guest_timeout);
  if (!sampled) co_return sampled.error().with_context("the agent gave no metrics").with_status(502);

  std::vector<UsageView> views;
  for (const Usage& usage : sandbox->usage) {
    if (usage.time >= start && usage.time <= end) views.push_back({usage});
  }
  co_return json_reply(200, views);
}

}  // namespace envd::bridge
