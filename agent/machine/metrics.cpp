#include "guest/metrics.hpp"

#include "agent/machine/handlers.hpp"
#include "base/blocking.hpp"
#include "base/json_writer.hpp"

namespace envd::agent {

Task<Result<>> metrics(Call& call) {
  // E2B's orchestrator allows 100 ms, however busy the pool is.
  auto job = [] { return guest::measure_usage(); };
  CO_TRY_LET(usage, co_await blocking(job, Lane::own_thread));
  const guest::CpuTimes before = std::exchange(call.agent.last_cpu_times, usage.cpu);
  const guest::Memory& memory = usage.memory;

  std::string body;
  JsonWriter json(body);
  json.begin_object().member("ts", Timestamp::now().seconds);
  json.member("cpu_count", usage.cpu.count).member("cpu_used_pct", guest::busy_percent(before, usage.cpu));
  json.member("mem_total", memory.total).member("mem_used", memory.used).member("mem_cache", memory.cache);
  json.member("mem_total_mib", memory.total >> 20).member("mem_used_mib", memory.used >> 20);
  json.member("disk_total", usage.disk_total).member("disk_used", usage.disk_used).end_object();
  forbid_caching(call);
  call.exchange.respond_json(200, body);
  co_return {};
}

}  // namespace envd::agent
