#include "bridge/guest/usage.hpp"

#include "rpc/json_object.hpp"

namespace envd::bridge {

Task<Result<Usage>> sample_usage(Guest& guest, std::string token, Duration limit) {
  CO_TRY_LET(answer, co_await guest.ask("GET", "/metrics", token, "", limit));
  if (answer.head.status != 200) co_return fail(Code::internal, "it answered {}", answer.head.status);
  CO_TRY_LET(fields, JsonObject::parse(answer.body));
  Usage usage;
  usage.time = Timestamp::now().seconds;
  fields.read("cpu_count", usage.cpu_count).read("cpu_used_pct", usage.cpu_percent);
  fields.read("mem_used", usage.memory_used).read("mem_total", usage.memory_total);
  fields.read("mem_cache", usage.memory_cache).read("disk_used", usage.disk_used).read("disk_total", usage.disk_total);
  CO_TRY(fields.status());
  co_return usage;
}

}  // namespace envd::bridge
