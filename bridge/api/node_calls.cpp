#include "bridge/api/node_calls.hpp"

#include <algorithm>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/metrics/metrics.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t largest_inquiry = 1 << 20;

std::string sandbox_for(const Services& services, const Inquiry& inquiry) {
  if (!inquiry.volume_id.empty()) return sandbox_with_volume(services.fleet, inquiry.volume_id);
  if (services.fleet.find(inquiry.sandbox_id)) return inquiry.sandbox_id;
  if (inquiry.signed_target.empty()) return {};
  const auto destination = services.proxy.destination_of({inquiry.signed_method, inquiry.signed_target});
  return destination && *destination ? (*destination)->sandbox_id : "";
}

NodeReport report_on(const Services& services, const Inquiry& inquiry) {
  const Admission& admission = services.admission;
  return {admission.is_draining,
          admission.used(),
          admission.used_by(inquiry.team),
          sandbox_for(services, inquiry),
          services.logs.has(inquiry.sandbox_id),
          static_cast<std::int64_t>(services.builds.running())};
}

NodeView view_of(std::string name, std::string address, const NodeReport& report) {
  return {std::move(name), std::move(address), report.is_draining ? "draining" : "ready", report.used, report.builds};
}

}  // namespace

std::string sandbox_with_volume(const Fleet& fleet, std::string_view volume_id) {
  for (const auto& [id, sandbox] : fleet.all()) {
    if (std::ranges::count(sandbox->record().access.mounts, volume_id, &Mount::volume_id) > 0) return id;
  }
  return {};
}

Task<Result<>> answer_inquiry(http::Exchange& exchange, const Services& services) {
  exchange.trust();
  CO_TRY_LET(body, co_await exchange.read_whole_body(largest_inquiry));
  Inquiry inquiry;
  CO_TRY(decode_json(body, inquiry));
  exchange.respond_json(200, to_json(report_on(services, inquiry)));
  co_return {};
}

Task<Result<Reply>> list_nodes(Call& call) {
  const Services& services = call.services;
  std::vector<NodeView> views = {
      view_of(services.node_name, services.cluster ? services.cluster->address() : "", report_on(services, {}))};
  if (services.cluster) {
    CO_TRY(co_await services.cluster->refresh());
    const Inquiry nothing_more;
    const auto reports = co_await inquire(*services.cluster, nothing_more);
    for (const auto& [node, report] : reports) {
      const NodeRecord& record = node->record();
      views.push_back(report ? view_of(record.name, record.address, *report)
                             : NodeView{record.name, record.address, node->is_listed ? "unreachable" : "gone"});
    }
  }
  std::ranges::sort(views, {}, &NodeView::name);
  co_return json_reply(200, views);
}

Task<Result<Reply>> set_node_status(Call& call) {
  Services& services = call.services;
  CO_TRY_LET(body, read_body<NodeStatusBody>(call));
  if (to_lower(call.id) != services.node_name)
    co_return fail(Code::not_found, "node '{}' was not found", excerpt(call.id));

  const bool is_draining = body.status == NodeStatus::draining;
  auto job = [directory = services.state_directory, is_draining] {
    return is_draining ? replace_file(draining_file(directory), "", 0600)
                       : remove_file(directory, draining_file(directory));
  };
  if (!services.state_directory.empty()) CO_TRY(co_await blocking(job));
  services.admission.is_draining = is_draining;
  log::info(is_draining ? "taking no new sandboxes" : "taking new sandboxes again");
  co_return Reply(204);
}

Task<Result<Reply>> forget_node(Call& call) {
  Cluster* const cluster = call.services.cluster;
  if (cluster) CO_TRY(co_await cluster->refresh());
  const std::string tag = node_tag(to_lower(call.id));
  const NodePtr node = cluster ? cluster->with_tag(tag) : nullptr;
  if (node ? node->is_listed : to_lower(call.id) == call.services.node_name)
    co_return fail(Code::failed_precondition, "node '{}' is alive; only one that is gone can be forgotten", call.id);
  if (!node) co_return fail(Code::not_found, "node '{}' was not found", excerpt(call.id));
  CO_TRY(co_await cluster->forget(tag));
  log::info("node forgotten", {{"node", node->name()}});
  co_return Reply(204);
}

Task<Result<Reply>> get_metrics(Call& call) {
  Gauges gauges{.pooled = call.services.pools.ready()};
  for (const auto& [id, sandbox] : call.services.fleet.all()) {
    gauges.running += sandbox->record().state == State::running;
    gauges.paused += sandbox->record().state == State::paused;
    gauges.open_requests += sandbox->endpoint()->open_requests();
  }
  Reply reply(200, render_metrics(gauges));
  reply.content_type = "text/plain; version=0.0.4; charset=utf-8";
  co_return std::move(reply);
}

}  // namespace envd::bridge
