#include "agent/machine/identity.hpp"

#include "agent/machine/own_commands.hpp"
#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "guest/files.hpp"

namespace envd::agent {
namespace {

constexpr Duration poll_interval = 50ms;
constexpr Duration poll_time = 60s;

// For programs that started before this sandbox was restored, and so have the parent sandbox's variables.
Result<> write_dot_files(const process::Environment& variables) {
  for (const char* name : {"E2B_SANDBOX", "E2B_TEMPLATE_ID", "E2B_SANDBOX_ID"}) {
    const auto found = variables.find(name);
    if (found != variables.end()) TRY(guest::put_file(fmt::format("/run/e2b/.{}", name), found->second));
  }
  return {};
}

// `edit` is such as "-D OUTPUT".
process::CommandSpec edit_nat_rule(std::string_view edit) {
  const std::string line = fmt::format("-w 5 -t nat {} -d {} -p tcp --dport 80 -j RETURN", edit, guest::metadata_ip);
  const auto arguments = words(line);
  process::CommandSpec spec = root_command("iptables", {arguments.begin(), arguments.end()});
  spec.tag = process::system_tag;
  spec.deadline = Clock::now() + 10s;
  return spec;
}

}  // namespace

void Identity::refresh() {
  polling_.cancel();
  polling_.spawn(poll());
}

Task<> Identity::poll() {
  const TimePoint deadline = Clock::now() + poll_time;
  while (true) {
    const auto metadata = co_await guest::fetch_metadata();
    if (metadata) co_return take(*metadata);
    if (Clock::now() >= deadline) co_return log::warn("giving up", {{"error", metadata.error().message}});
    co_await sleep_for(poll_interval);
  }
}

Task<Result<guest::Metadata>> Identity::look_up() {
  auto metadata = co_await guest::fetch_metadata();
  if (metadata) co_return metadata;
  if (nat_repair_.size() == 0) nat_repair_.spawn(exempt_from_nat());
  co_await nat_repair_.until_empty();
  co_return co_await guest::fetch_metadata();
}

// A workload's own NAT rules, such as a transparent proxy's, may be redirecting the metadata service's address.
Task<> Identity::exempt_from_nat() {
  for (const std::string_view chain : {"PREROUTING", "OUTPUT"}) {
    // Deleting fails the first time; later it keeps the rule from piling up.
    const auto deleted = co_await run_to_end(agent_, edit_nat_rule(fmt::format("-D {}", chain)));
    if (!deleted) co_return;
    std::ignore = co_await run_to_end(agent_, edit_nat_rule(fmt::format("-I {} 1", chain)));
  }
}

void Identity::adopt(const guest::Metadata& metadata) {
  polling_.cancel();
  take(metadata);
}

void Identity::take(const guest::Metadata& metadata) {
  const process::Environment ids{{"E2B_SANDBOX_ID", metadata.sandbox_id}, {"E2B_TEMPLATE_ID", metadata.template_id}};
  if (process::check_environment(ids)) {
    for (const auto& [name, value] : ids) agent_.sandbox.internal_variables[name] = value;
  }
  exporter_.direct(metadata);
  log::info("read the sandbox's metadata");
  unpublished_ = true;
  if (publishing_.size() == 0) publishing_.spawn(publish());
}

Task<> Identity::publish() {
  while (std::exchange(unpublished_, false)) {
    auto job = [variables = agent_.sandbox.internal_variables] { return write_dot_files(variables); };
    const Result<> written = co_await blocking(job, Lane::own_thread);
    if (!written) log::warn("cannot publish the sandbox's ids", {{"error", written.error().message}});
  }
}

}  // namespace envd::agent
