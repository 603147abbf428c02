#include "bridge/egress/worker/worker.hpp"

#include <sys/prctl.h>

#include "base/buffer.hpp"
#include "base/runtime.hpp"
#include "base/task_group.hpp"
#include "bridge/egress/worker/big_endian.hpp"
#include "bridge/egress/worker/confine.hpp"
#include "bridge/egress/worker/dns.hpp"
#include "bridge/egress/worker/interceptor.hpp"
#include "bridge/egress/worker/preamble.hpp"
#include "rpc/socket.hpp"
#include "rpc/tunnel.hpp"

namespace envd::egress {
namespace {

// After this timeout a connection is treated as having no SNI or Host, as when the server is to send first.
constexpr Duration preamble_time = 15s;
constexpr Duration dns_idle_time = 10s;
constexpr Duration linger = 2s;

Task<Result<std::string>> answer_query(Channel& bridge, std::string_view query, std::size_t limit) {
  const Report report{.question = read_question(query)};
  Resolution resolution;
  if (report.question) CO_TRY(co_await bridge.ask(report, resolution));
  co_return make_answer(query, resolution, limit);
}

Task<Result<>> answer_datagram(Channel& bridge, std::string query) {
  CO_TRY_LET(answer, co_await answer_query(bridge, query, largest_plain_datagram));
  const Report report{.answer = std::move(answer)};
  co_return co_await bridge.send(report);
}

Task<Result<>> answer_stream(Channel& bridge, TunnelStream& guest) {
  while (true) {
    const auto query = co_await within(dns_idle_time, read_field(guest, 2));
    if (!query || !*query) break;
    CO_TRY_LET(answer, co_await answer_query(bridge, **query, UINT16_MAX));
    std::string framed;
    append_field(framed, answer, 2);
    CO_TRY(co_await guest.write(framed));
  }
  guest.shutdown_write();
  co_await guest.close();
  co_return {};
}

Task<Preamble> await_preamble(Stream& guest, std::string& bytes) {
  while (true) {
    Buffer buffer(4096);
    const Result<std::size_t> size = co_await guest.read(buffer.space());
    if (!size || *size == 0) co_return {};
    if (auto preamble = read_preamble(bytes.append(buffer.first(*size)))) co_return std::move(*preamble);
  }
}

Task<Result<>> splice(Channel& bridge, Certificates& certificates, TunnelStream& guest, std::string preamble) {
  const StreamOrProblem upstream = co_await receive_upstream(bridge, certificates, "");
  const auto* server = std::get_if<std::unique_ptr<Stream>>(&upstream);
  if (!server) co_return {};
  Result<> relayed = co_await (*server)->write(preamble);
  std::string().swap(preamble);
  if (relayed) relayed = co_await relay_tunnel(guest, **server);
  const Report report{.was_reset = !relayed};
  co_return co_await bridge.send(report);
}

Task<Result<>> serve_connection(Channel& bridge, Certificates& certificates, Job job, Fd socket) {
  auto tunnel = std::make_unique<TunnelStream>(
      std::make_unique<ResumedStream>(std::make_unique<Stream>(std::move(socket)), std::move(job.input)));
  if (job.is_dns) co_return co_await answer_stream(bridge, *tunnel);

  std::string first_bytes;
  if (job.inspect) {
    std::optional<Preamble> preamble = co_await within(preamble_time, await_preamble(*tunnel, first_bytes));
    const Report report{.preamble = std::move(preamble).value_or(Preamble())};
    CO_TRY(co_await bridge.send(report));
  }
  Plan plan;
  CO_TRY(co_await bridge.receive(plan));
  if (!plan.intercept) co_return co_await splice(bridge, certificates, *tunnel, std::move(first_bytes));
  auto guest = std::make_unique<ResumedStream>(std::move(tunnel), std::move(first_bytes));
  co_await intercept(std::move(guest), std::move(plan), bridge, certificates);
  co_return {};
}

Task<> run_job(Job job, std::vector<Fd> descriptors, Certificates& certificates) {
  auto bridge = std::make_unique<Channel>(std::move(descriptors.at(0)));
  if (descriptors.size() == 1) {
    (void)co_await answer_datagram(*bridge, std::move(job.input));
    co_return;
  }
  // However the job ends, close the tunnel gracefully, or some vsock devices would never report the close to the guest.
  Result<Fd> copy = duplicate(descriptors[1].get());
  if (!copy) co_return;
  co_await unless(bridge->until_closed(),
                  serve_connection(*bridge, certificates, std::move(job), std::move(descriptors[1])));
  bridge.reset();
  Stream tunnel(std::move(*copy));
  co_await lingering_close(tunnel, linger);
  release_memory_soon();
}

Task<Result<>> serve(Certificates& certificates) {
  Channel bridge{Fd(STDIN_FILENO)};
  CO_TRY(confine());
  TaskGroup jobs;
  while (true) {
    Job job;
    Result<std::vector<Fd>> descriptors = co_await bridge.receive(job);
    if (!descriptors && descriptors.error().code == Code::canceled) co_return {};
    if (descriptors) jobs.spawn(run_job(std::move(job), std::move(*descriptors), certificates));
  }
}

}  // namespace

Result<> run_worker(const std::string& roots_file) {
  ::prctl(PR_SET_NAME, "envd-egress");  // otherwise the name is "exe"
  ::close_range(STDERR_FILENO + 1, ~0U, 0);
  bridge::prepare_tls();
  Result<Fd> file = open_at(AT_FDCWD, roots_file, O_RDONLY);
  Certificates certificates(file ? std::move(*file) : Fd());
  return run_loop(serve(certificates));
}

}  // namespace envd::egress
