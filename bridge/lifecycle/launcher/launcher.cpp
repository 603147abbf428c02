#include "bridge/lifecycle/launcher/launcher.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "bridge/lifecycle/state_format.hpp"
#include "bridge/metrics/metrics.hpp"
#include "rpc/address.hpp"
#include "rpc/errors.hpp"

namespace envd::bridge {
namespace {

constexpr Duration capabilities_limit = 5s;
constexpr Duration between_capabilities = 60s;

std::string naming(std::string_view sandbox_id, std::string_view snapshot_id = {}, bool keep_memory = true) {
  std::string request;
  JsonWriter json(request);
  json.begin_object();
  json.member("sandboxID", sandbox_id);
  if (!snapshot_id.empty()) json.member("snapshotID", snapshot_id);
  if (!keep_memory) json.member("memory", false);
  json.end_object();
  return request;
}

JsonWriter& begin_boot_request(JsonWriter& json, const SandboxRecord& record) {
  return json.begin_object()
      .member("sandboxID", record.id)
      .member("tokenSha512", to_hex(sha512(record.access.access_token)));
}

Error failure_of(const ProgramOutput& output) {
  std::int64_t code = 500;
  std::string message;
  if (auto answer = JsonObject::parse(output.out)) answer->read("code", code).read("message", message);
  if (message.empty()) {
    const int status = output.wait_status;
    message = WIFEXITED(status) ? fmt::format("it exited with {}", WEXITSTATUS(status))
                                : fmt::format("it was ended by {}", signal_name(WTERMSIG(status)));
    if (const auto said = lines(output.err); !said.empty()) message += fmt::format(": {}", said.back());
  }
  // The contract lets the launcher choose what SDKs see, so the error also carries its number as it is.
  Error error = error_from_response(code >= 400 && code <= 599 ? static_cast<int>(code) : 500, "");
  error.message = std::move(message);
  return error;
}

GuestStatus exited(std::string reason) { return {.state = GuestStatus::State::exited, .reason = std::move(reason)}; }

Error bad_answer(const Error& cause) {
  return fail(Code::internal, "the launcher's answer is wrong: {}", cause.message);
}

Result<> check_address(const JsonObject& answer, std::string_view address) {
  if (const Result<> status = answer.status(); !status) return bad_answer(status.error());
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

Task<Result<JsonObject>> Launcher::call(std::string_view verb, std::string subject, std::string request,
                                        BuildFiles* build) {
  CO_TRY(check_present());
  if (!subject.empty()) co_await requests_.until_settled(subject);
  const Duration limit = build ? limit_ + build_ready_timeout : limit_;
  Task<> interruption = build ? build->until_abandoned() : forever();
  Result<ProgramOutput> output = co_await run(verb, std::move(request), limit, std::move(interruption));
  if (output && !trim(output->err).empty()) {
    log::info("launcher said", {{"verb", verb}, {"id", subject}, {"stderr", trim(output->err)}});
  }
  if (output && output->wait_status != 0) output = failure_of(*output);
  ++metrics().launcher_calls[std::pair(verb, static_cast<bool>(output))];
  if (!output) {
    log::warn("launcher failed", {{"verb", verb}, {"id", subject}, {"error", output.error().message}});
    co_return output.error().with_context(fmt::format("the launcher's {} failed", verb));
  }
  Result<JsonObject> answer = JsonObject::parse(output->out);
  if (!answer) co_return bad_answer(answer.error());
  co_return std::move(answer);
}

// A launcher that knows only the six verbs may answer this one in any way, or not at all. One that knows it may have
// failed by chance, so it is asked again later.
Task<> Launcher::learn_capabilities() {
  const Mutex::Lock turn = co_await asking_.lock();
  if (!verbs_.empty() || Clock::now() < next_asking_) co_return;
  const Result<ProgramOutput> output =
      co_await run("capabilities", "{}", std::min(limit_, capabilities_limit), forever());
  next_asking_ = Clock::now() + between_capabilities;
  if (!output || output->wait_status != 0) co_return;
  if (Result<JsonObject> answer = JsonObject::parse(output->out))
    answer->read("verbs", verbs_).read("options", options_);
}

Task<Result<>> Launcher::check_offered(std::string_view verb) {
  co_await learn_capabilities();
  if (std::ranges::count(verbs_, verb) == 0) co_return fail(Code::unimplemented, "the launcher has no {}", verb);
  co_return {};
}

Task<bool> Launcher::can_drop_memory() {
  co_await learn_capabilities();
  co_return std::ranges::count(options_, "memory") > 0;
}

Task<Result<Launched>> Launcher::create(SandboxRecord record) {
  const std::string& snapshot_id = record.intent.origin_id;
  std::string request;
  JsonWriter json(request);
  begin_boot_request(json, record).member("rotatesToken", true);
  if (!egress_ca_.empty()) json.member("egressCertificate", egress_ca_);
  std::shared_ptr<BuildFiles> build;
  if (snapshot_id.empty()) {
    CO_TRY_LET(located, built_.locate(record.template_id, record.team));
    build = std::move(located);
    json.member("templateID", record.template_id);
    if (build) json.member("templateDirectory", build->directory);
  } else {
    json.member("snapshotID", snapshot_id);
    if (!shared_directory_.empty()) json.member("sharedDirectory", shared_directory_);
  }
  if (record.size.cpu_count > 0) json.member("cpuCount", record.size.cpu_count);
  if (record.size.memory_mb > 0) json.member("memoryMB", record.size.memory_mb);
  write_map(json, "metadata", record.metadata).end_object();

  CO_TRY_LET(answer, co_await call("create", record.id, std::move(request), build.get()));
  Launched launched;
  answer.require("address", launched.address).read("networkIsolated", launched.network_isolated);
  answer.read("previousAccessToken", launched.previous_token).read("hostname", launched.hostname);
  answer.read("buildID", launched.build_id);
  if (build) launched.build_id = build->build_id;
  if (!launched.previous_token.empty() && !clean_secret(launched.previous_token, "")) {
    answer.reject("previousAccessToken", "cannot go in a header");
  }
  read_settings(answer, launched.settings);
  read_size(answer, launched.size);
  CO_TRY(check_address(answer, launched.address));
  co_return std::move(launched);
}

Task<Result<>> Launcher::kill(std::string sandbox_id) {
  const Result<JsonObject> answer = co_await call("kill", sandbox_id, naming(sandbox_id));
  if (!answer && answer.error().code != Code::not_found) co_return answer.error();
  co_return {};
}

Task<Result<>> Launcher::pause(std::string sandbox_id, bool keep_memory) {
  CO_TRY(co_await call("pause", sandbox_id, naming(sandbox_id, "", keep_memory)));
  co_return {};
}

Task<Result<GuestStatus>> Launcher::resume(SandboxRecord record) {
  std::string request;
  JsonWriter json(request);
  begin_boot_request(json, record);
  // The resume that follows a failed pause or snapshot must not reboot the guest.
  if (record.state == State::paused && !record.intent.keep_memory) json.member("memory", false);
  json.end_object();
  Result<JsonObject> answer = co_await call("resume", record.id, std::move(request));
  if (!answer && answer.error().code == Code::not_found) {
    // Only that verb says why.
    Result<GuestStatus> known = co_await status(record.id);
    if (known && known->state == GuestStatus::State::exited) co_return std::move(known);
    co_return exited(answer.error().message);
  }
  CO_TRY(answer);
  GuestStatus running;
  answer->read("address", running.address);
  if (answer->has("address")) CO_TRY(check_address(*answer, running.address));
  co_return std::move(running);
}

Task<Result<>> Launcher::snapshot(std::string sandbox_id, std::string snapshot_id, bool keep_memory) {
  CO_TRY(co_await call("snapshot", sandbox_id, naming(sandbox_id, snapshot_id, keep_memory)));
  co_return {};
}

std::string Launcher::naming_snapshot(std::string_view snapshot_id) const {
  std::string request;
  JsonWriter json(request);
  json.begin_object().member("snapshotID", snapshot_id);
  if (!shared_directory_.empty()) json.member("sharedDirectory", shared_directory_);
  json.end_object();
  return request;
}

// A launcher without this verb must keep its snapshots where every node finds them.
Task<Result<>> Launcher::share_snapshot(std::string snapshot_id) {
  const Result<> offered = co_await check_offered("share-snapshot");
  if (offered) CO_TRY(co_await call("share-snapshot", snapshot_id, naming_snapshot(snapshot_id)));
  co_return {};
}

Task<Result<>> Launcher::forget_snapshot(std::string snapshot_id) {
  CO_TRY(check_present());
  const Result<JsonObject> answer = co_await call("forget-snapshot", snapshot_id, naming_snapshot(snapshot_id));
  // A launcher that has no snapshots does not have this one.
  if (answer || answer.error().code == Code::not_found || answer.error().code == Code::unimplemented) co_return {};
  co_return answer.error();
}

Task<Result<GuestStatus>> Launcher::status(std::string sandbox_id) {
  CO_TRY(co_await check_offered("status"));
  Result<JsonObject> answer = co_await call("status", sandbox_id, naming(sandbox_id));
  if (!answer && answer.error().code == Code::not_found) co_return exited(answer.error().message);
  CO_TRY(answer);
  GuestStatus found;
  std::string state;
  answer->require("state", state).read("reason", found.reason).read("console", found.console);
  if (state == "paused") {
    found.state = GuestStatus::State::paused;
  } else if (state == "exited") {
    found.state = GuestStatus::State::exited;
  } else if (state != "running") {
    answer->reject("state", "must be running, paused or exited");
  }
  if (const Result<> read = answer->status(); !read) co_return bad_answer(read.error());
  co_return std::move(found);
}

Task<Result<std::vector<TemplateInfo>>> Launcher::templates() {
  CO_TRY(co_await check_offered("templates"));
  CO_TRY_LET(answer, co_await call("templates", "", "{}"));
  std::vector<TemplateInfo> found = built_.list();
  for (JsonObject& listed : answer.objects("templates")) {
    TemplateInfo& info = found.emplace_back();
    listed.read("aliases", info.names).read("buildID", info.build_id);
    listed.require("templateID", *info.names.emplace(info.names.begin()));
    read_size(listed.read("directory", info.directory).read("builtAt", info.built_at), info.size);
  }
  if (const Result<> read = answer.status(); !read) co_return bad_answer(read.error());
  co_return std::move(found);
}

}  // namespace envd::bridge
