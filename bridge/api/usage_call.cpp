// A sandbox's CPU, memory and disk use. The guest is asked when a caller asks, so one that nobody watches costs
// nothing.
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

void write_usage(JsonWriter& json, const Usage& usage) {
  write_time(json.begin_object(), "timestamp", Timestamp{usage.time, 0}).member("timestampUnix", usage.time);
  json.member("cpuCount", usage.cpu_count).member("cpuUsedPct", usage.cpu_percent);
  json.member("memUsed", usage.memory_used).member("memTotal", usage.memory_total);
  json.member("memCache", usage.memory_cache).member("diskUsed", usage.disk_used);
  json.member("diskTotal", usage.disk_total).end_object();
}

}  // namespace

Task<Result<Reply>> get_sandbox_metrics(Call& call) {
  CO_TRY_LET(start, read_time(call, "start", 0));
  CO_TRY_LET(end, read_time(call, "end", std::numeric_limits<std::int64_t>::max()));
  CO_TRY_LET(sandbox, call.services.fleet.find(call.id));
  const Result<> sampled = co_await take_sample(*sandbox, call.services.guest_timeout);
  if (!sampled) co_return sampled.error().with_context("the agent gave no metrics").with_status(502);

  Reply reply(200);
  JsonWriter json(reply.body);
  json.begin_array();
  for (const Usage& usage : sandbox->usage) {
    if (usage.time >= start && usage.time <= end) write_usage(json, usage);
  }
  json.end_array();
  co_return std::move(reply);
}

}  // namespace envd::bridge
