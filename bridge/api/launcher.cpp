#include "bridge/api/launcher.hpp"

#include <sys/wait.h>

#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "bridge/api/program.hpp"
#include "bridge/api/state_format.hpp"
#include "bridge/metrics.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {
namespace {

std::string naming(std::string_view sandbox_id, std::string_view snapshot_id = {}) {
  std::string request;
  JsonWriter json(request);
  json.begin_object();
  if (!sandbox_id.empty()) json.member("sandboxID", sandbox_id);
  if (!snapshot_id.empty()) json.member("snapshotID", snapshot_id);
  json.end_object();
  return request;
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
  return Error(Code::internal, message).with_status(code >= 400 && code <= 599 ? static_cast<int>(code) : 500);
}

Error bad_answer(const Error& cause) {
  return fail(Code::internal, "the launcher's answer is wrong: {}", cause.message);
}

Result<> check_address(const JsonObject& answer, std::string_view address) {
  if (const Result<> status = answer.status(); !status) return bad_answer(status.error());
  if (const auto parsed = Address::parse(address); !parsed) return bad_answer(parsed.error());
  return {};
}

}  // namespace

Result<> Launcher::recover(const std::string& state_directory) {
  if (state_directory.empty()) return {};
  return requests_.recover(state_directory + "/requests", limit_);
}

Result<> Launcher::check_present() const {
  if (program_.empty()) return fail(Code::unimplemented, "this bridge was started with no --launcher");
  return {};
}

Task<Result<JsonObject>> Launcher::call(std::string_view verb, std::string_view subject, std::string request) const {
  CO_TRY(check_present());
  co_await requests_.until_settled(subject);
  CO_TRY_LET(input, co_await requests_.make(std::move(request) + "\n"));
  Result<ProgramOutput> output = co_await run_program(program_, std::string(verb), std::move(input.file), limit_);
  co_await RequestFiles::remove(input.path);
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

Task<Result<Launched>> Launcher::create(const SandboxRecord& record, std::string_view snapshot_id) const {
  std::string request;
  JsonWriter json(request);
  json.begin_object().member("sandboxID", record.id).member("tokenSha512", to_hex(sha512(record.access_token)));
  if (snapshot_id.empty()) {
    json.member("templateID", record.template_id);
  } else {
    json.member("snapshotID", snapshot_id);
  }
  if (record.size.cpu_count > 0) json.member("cpuCount", record.size.cpu_count);
  if (record.size.memory_mb > 0) json.member("memoryMB", record.size.memory_mb);
  write_map(json, "metadata", record.metadata).end_object();

  CO_TRY_LET(answer, co_await call("create", record.id, std::move(request)));
  Launched launched;
  answer.require("address", launched.address);
  read_settings(answer, launched.settings);
  read_size(answer, launched.size);
  CO_TRY(check_address(answer, launched.address));
  co_return std::move(launched);
}

Task<Result<>> Launcher::kill(std::string_view sandbox_id) const {
  CO_TRY(co_await call("kill", sandbox_id, naming(sandbox_id)));
  co_return {};
}

Task<Result<>> Launcher::pause(std::string_view sandbox_id) const {
  CO_TRY(co_await call("pause", sandbox_id, naming(sandbox_id)));
  co_return {};
}

Task<Result<std::string>> Launcher::resume(std::string_view sandbox_id) const {
  CO_TRY_LET(answer, co_await call("resume", sandbox_id, naming(sandbox_id)));
  std::string address;
  answer.read("address", address);
  if (answer.has("address")) CO_TRY(check_address(answer, address));
  co_return std::move(address);
}

Task<Result<>> Launcher::snapshot(std::string_view sandbox_id, std::string_view snapshot_id) const {
  CO_TRY(co_await call("snapshot", sandbox_id, naming(sandbox_id, snapshot_id)));
  co_return {};
}

Task<Result<>> Launcher::forget_snapshot(std::string_view snapshot_id) const {
  CO_TRY(co_await call("forget-snapshot", snapshot_id, naming("", snapshot_id)));
  co_return {};
}

}  // namespace envd::bridge
