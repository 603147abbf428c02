#include "bridge/lifecycle/launcher/launcher.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "bridge/metrics/metrics.hpp"
#include "rpc/address.hpp"
#include "rpc/errors.hpp"

namespace envd::bridge {
namespace {

constexpr Duration capabilities_limit = 5s;
constexpr Duration between_capabilities = 60s;

std::optional<bool> memory_option(bool keep_memory) { return keep_memory ? std::nullopt : std::optional(false); }

LauncherRequest boot_request(const SandboxRecord& record) {
  return {.sandbox_id = record.id, .token_sha512 = to_hex(sha512(record.access.access_token))};
}

Error failure_of(const ProgramOutput& output) {
  Failure failure;
  (void)from_plain_json(output.out, failure);
  auto& [code, message] = failure;
  if (message.empty()) {
    const int status = output.wait_status;
    message = WIFEXITED(status) ? fmt::format("it exited with {}", WEXITSTATUS(status))
                                : fmt::format("it was ended by {}", signal_name(WTERMSIG(status)));
    if (const auto said = lines(output.err); !said.empty()) message += fmt::format(": {}", said.back());
  }
  // The contract lets the launcher choose the HTTP status that SDKs see, so the error keeps that status.
  Error error = error_from_response(code >= 400 && code <= 599 ? static_cast<int>(code) : 500, "");
  error.message = std::move(message);
  return error;
}

GuestStatus exited(std::string reason) { return {.state = GuestStatus::State::exited, .reason = std::move(reason)}; }

Error bad_answer(const Error& cause) {
  return fail(Code::internal, "the launcher's answer is wrong: {}", cause.message);
}

Result<> check_address(std::string_view address) {
  if (const auto parsed = Address::parse(address); !parsed) return bad_answer(parsed.error());
  return {};
}

}  // namespace

Result<> Launcher::recover(const std::string& state_directory, const std::string& shared_directory) {
  if (!shared_directory.empty()) shared_directory_ = shared_directory + "/launcher";
  if (state_directory.empty()) return {};
  return requests_.recover(state_directory + "/requests", limit_);
}

Result<> Launcher::check_present() const {
  if (program_.empty()) return fail(Code::unimplemented, "this bridge was started with no --launcher");
  return {};
}

Task<Result<ProgramOutput>> Launcher::run(std::string_view verb, std::string request, Duration limit,
                                          Task<> interruption) {
  CO_TRY(check_present());
  CO_TRY_LET(input, co_await requests_.make(std::move(request) + "\n"));
  Result<ProgramOutput> output =
      co_await run_program(program_, std::string(verb), std::move(input.file), limit, std::move(interruption));
  co_await RequestFiles::remove(input.path);
  co_return std::move(output);
}

Task<Result<>> Launcher::call(std::string_view verb, const LauncherRequest& request, MessageRef answer,
                              BuildFiles* build) {
  CO_TRY(check_present());
  const std::string subject = request.sandbox_id.empty() ? request.snapshot_id : request.sandbox_id;
  if (!subject.empty()) co_await requests_.until_settled(subject);
  const Duration limit = build ? limit_ + build_ready_timeout : limit_;
  Task<> interruption = build ? build->until_abandoned() : forever();
  Result<ProgramOutput> output = co_await run(verb, to_plain_json(request), limit, std::move(interruption));
  if (output && !trim(output->err).empty()) {
    log::info("launcher said", {{"verb", verb}, {"id", subject}, {"stderr", trim(output->err)}});
  }
  if (output && output->wait_status != 0) output = failure_of(*output);
  ++metrics().launcher_calls[std::pair(verb, static_cast<bool>(output))];
  if (!output) {
    log::warn("launcher failed", {{"verb", verb}, {"id", subject}, {"error", output.error().message}});
    co_return output.error().with_context(fmt::format("the launcher's {} failed", verb));
  }
  if (const Result<> read = from_plain_json(output->out, answer); !read) co_return bad_answer(read.error());
  co_return {};
}

Task<Result<>> Launcher::call(std::string_view verb, LauncherRequest request) {
  const Empty nothing;
  co_return co_await call(verb, request, nothing);
}

// A launcher with only the six required verbs may respond to `capabilities` in any way, or not at all. A failure may
// also be transient, so the call is retried later.
Task<> Launcher::learn_capabilities() {
  const Mutex::Lock turn = co_await asking_.lock();
  if (!capabilities_.verbs.empty() || Clock::now() < next_asking_) co_return;
  const Result<ProgramOutput> output =
      co_await run("capabilities", "{}", std::min(limit_, capabilities_limit), forever());
  next_asking_ = Clock::now() + between_capabilities;
  if (!output || output->wait_status != 0) co_return;
  (void)from_plain_json(output->out, capabilities_);
}

Task<Result<>> Launcher::check_offered(std::string_view verb) {
  co_await learn_capabilities();
  if (std::ranges::count(capabilities_.verbs, verb) == 0)
    co_return fail(Code::unimplemented, "the launcher has no {}", verb);
  co_return {};
}

Task<bool> Launcher::can_drop_memory() {
  co_await learn_capabilities();
  co_return std::ranges::count(capabilities_.options, "memory") > 0;
}

Task<Result<Launched>> Launcher::create(SandboxRecord record) {
  LauncherRequest request = boot_request(record);
  request.rotates_token = true;
  request.egress_certificate = egress_ca_;
  request.cpu_count = record.size.cpu_count;
  request.memory_mb = record.size.memory_mb;
  request.metadata = record.metadata;
  request.snapshot_id = record.intent.origin_id;
  std::shared_ptr<BuildFiles> build;
  if (request.snapshot_id.empty()) {
    CO_TRY_LET(located, built_.locate(record.template_id, record.team));
    build = std::move(located);
    request.template_id = record.template_id;
    if (build) request.template_directory = build->directory;
  } else {
    request.shared_directory = shared_directory_;
  }

  Launched launched;
  CO_TRY(co_await call("create", request, launched, build.get()));
  if (build) launched.build_id = build->build_id;
  if (!launched.previous_token.empty() && !clean_secret(launched.previous_token, ""))
    co_return bad_answer(fail(Code::internal, "previousAccessToken cannot go in a header"));
  CO_TRY(check_address(launched.address));
  co_return std::move(launched);
}

Task<Result<>> Launcher::kill(std::string sandbox_id) {
  const LauncherRequest request{.sandbox_id = sandbox_id};
  const Result<> killed = co_await call("kill", request);
  if (!killed && killed.error().code != Code::not_found) co_return killed.error();
  co_return {};
}

Task<Result<>> Launcher::pause(std::string sandbox_id, bool keep_memory) {
  return call("pause", {.sandbox_id = std::move(sandbox_id), .memory = memory_option(keep_memory)});
}

Task<Result<GuestStatus>> Launcher::resume(SandboxRecord record) {
  LauncherRequest request = boot_request(record);
  // The resume that follows a failed pause or snapshot must not reboot the guest.
  request.memory = memory_option(record.state != State::paused || record.intent.keep_memory);
  Resumed answer;
  const Result<> resumed = co_await call("resume", request, answer);
  if (!resumed && resumed.error().code == Code::not_found) {
    // Only `status` says why the guest is gone.
    Result<GuestStatus> known = co_await status(record.id);
    if (known && known->state == GuestStatus::State::exited) co_return std::move(known);
    co_return exited(resumed.error().message);
  }
  CO_TRY(resumed);
  if (answer.address) CO_TRY(check_address(*answer.address));
  co_return GuestStatus{.address = answer.address.value_or("")};
}

Task<Result<>> Launcher::snapshot(std::string sandbox_id, std::string snapshot_id, bool keep_memory) {
  return call("snapshot", {.sandbox_id = std::move(sandbox_id),
                           .snapshot_id = std::move(snapshot_id),
                           .memory = memory_option(keep_memory)});
}

// A launcher without this verb must keep its snapshots where every node finds them.
Task<Result<>> Launcher::share_snapshot(std::string snapshot_id) {
  const Result<> offered = co_await check_offered("share-snapshot");
  const LauncherRequest request{.snapshot_id = snapshot_id, .shared_directory = shared_directory_};
  if (offered) CO_TRY(co_await call("share-snapshot", request));
  co_return {};
}

Task<Result<>> Launcher::forget_snapshot(std::string snapshot_id) {
  CO_TRY(check_present());
  const LauncherRequest request{.snapshot_id = snapshot_id, .shared_directory = shared_directory_};
  const Result<> forgotten = co_await call("forget-snapshot", request);
  // `unimplemented` is a success too: a launcher that does not support snapshots has none to delete.
  if (forgotten || forgotten.error().code == Code::not_found || forgotten.error().code == Code::unimplemented)
    co_return {};
  co_return forgotten.error();
}

Task<Result<GuestStatus>> Launcher::status(std::string sandbox_id) {
  CO_TRY(co_await check_offered("status"));
  const LauncherRequest request{.sandbox_id = sandbox_id};
  GuestStatus found;
  const Result<> asked = co_await call("status", request, found);
  if (!asked && asked.error().code == Code::not_found) co_return exited(asked.error().message);
  CO_TRY(asked);
  co_return std::move(found);
}

Task<Result<std::vector<TemplateInfo>>> Launcher::templates() {
  CO_TRY(co_await check_offered("templates"));
  const LauncherRequest request;
  ListedTemplates answer;
  CO_TRY(co_await call("templates", request, answer));
  std::vector<TemplateInfo> found = built_.list();
  for (ListedTemplate& listed : answer.templates) {
    listed.aliases.insert(listed.aliases.begin(), listed.id);
    found.push_back(
        {listed.aliases, listed.build_id, listed.size, listed.directory, listed.built_at.value_or(Timestamp())});
  }
  co_return std::move(found);
}

}  // namespace envd::bridge
