#include "launcher/microvm/prepare.hpp"

#include <algorithm>

#include "base/base64.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "launcher/console.hpp"
#include "launcher/microvm/fetch.hpp"
#include "launcher/process.hpp"
#include "rpc/connect/client.hpp"
#include "rpc/egress.hpp"
#include "rpc/messages/init.hpp"
#include "rpc/messages/process.hpp"

namespace envd::launcher {
namespace {

constexpr std::size_t quoted_of_output = 2000;
constexpr Duration between_ready_checks = 200ms;
// With no ready command, wait this long, so that a mistyped start command has time to fail.
constexpr Duration grace = 1s;

Task<Result<http::Response>> ask(const AgentAccess& agent, std::string method, std::string target, std::string body,
                                 Duration limit) {
  CO_TRY_LET(address, Address::parse(agent.address));
  http::RequestHead head;
  head.method = std::move(method);
  head.target = std::move(target);
  head.headers.set("X-Access-Token", agent.token);
  co_return co_await fetch(std::move(address), std::move(head), std::move(body), limit);
}

Task<Result<>> post(const AgentAccess& agent, std::string target, std::string body) {
  const auto answer = co_await ask(agent, "POST", target, std::move(body), step_timeout);
  if (!answer) co_return fail(Code::internal, "the agent did not answer {}: {}", target, answer.error().message);
  if (answer->head.status / 100 == 2) co_return {};
  co_return fail(Code::internal, "the agent refused {} with {}: {}", target, answer->head.status,
                 excerpt(answer->body));
}

Task<Result<>> until_serving(const Vmm& vmm, const AgentAccess& agent) {
  for (const TimePoint start = Clock::now();;) {
    // A VMM may accept a connection before its guest is up and then never answer it, so attempts are short.
    const auto answer = co_await ask(agent, "GET", "/health", "", 500ms + (Clock::now() - start) / 8);
    if (answer) co_return {};
    const GuestStatus status = vmm.inspect();
    if (status.state == GuestStatus::State::exited)
      co_return with_console(Error(Code::internal, status.reason), status.console);
    co_await sleep_for(20ms);
  }
}

std::string init_body(const AgentAccess& agent, const Template& description) {
  return to_plain_json(
      InitBody{agent.token, {description.env_vars, description.default_user, description.default_workdir}});
}

// A shell command line. It keeps running in the guest if the launcher disconnects.
class Command {
 public:
  Command(const AgentAccess& agent, const Template& description, std::string line, std::string tag)
      : agent_(agent), description_(description), line_(std::move(line)), tag_(std::move(tag)) {}

  // Gives whether it succeeded.
  Task<Result<bool>> run() {
    CO_TRY_LET(address, Address::parse(agent_.address));
    CO_TRY_LET(client, co_await http::Client::open(std::move(address), step_timeout));
    http::Headers headers;
    headers.set("X-Access-Token", agent_.token);
    headers.set("Authorization", "Basic " + to_base64(description_.start_user + ":"));
    rpc::ClientStream stream(*client, "/process.Process/Start", std::move(headers));
    msg::StartRequest request{
        .process = msg::ProcessConfig{"/bin/sh", {"-c", with_login_shell, line_}, {}, description_.start_workdir},
        .tag = tag_,
        .has_stdin = false};
    CO_TRY(co_await stream.send(request));
    CO_TRY(co_await stream.finish());
    for (std::string output;;) {
      msg::EventResponse response;
      CO_TRY_LET(has_more, co_await stream.next(response));
      if (!has_more) co_return fail(Code::internal, "the agent lost track of the {}", tag_);
      if (!response.event) continue;
      const msg::ProcessEvent& event = *response.event;
      if (event.start) has_started_ = true;
      if (event.data) {
        output += event.data->out.value_or("") + event.data->err.value_or("");
        output.erase(0, output.size() - std::min(output.size(), quoted_of_output));
        output_ = output;
      }
      if (!event.end) continue;
      status_ = event.end->status;
      co_return event.end->exited&& event.end->exit_code.value_or(0) == 0;
    }
  }

  bool has_started() const { return has_started_; }
  const std::string& status() const { return status_; }

  // Adds the end of its latest output to a message.
  Error with_output(Error error) const {
    if (!trim(output_).empty()) error.message += fmt::format("\nThe {}'s output ends with:", tag_);
    for (const std::string_view line : lines(output_)) error.message += "\n" + printable(line);
    return error;
  }

 private:
  // As the SDKs run their commands, where the image has bash.
  static constexpr const char* with_login_shell =
      R"([ -x /bin/bash ] && exec /bin/bash -l -c "$0"; exec /bin/sh -l -c "$0")";

  const AgentAccess& agent_;
  const Template& description_;
  std::string line_;
  std::string tag_;
  bool has_started_ = false;
  std::string output_;
  std::string status_;
};

// Returns only if the start command fails. It may exit with 0, having left a daemon.
Task<Result<>> until_failed(Command& start) {
  const Result<bool> succeeded = co_await start.run();
  if (!succeeded) co_return fail(Code::internal, "cannot run the start command: {}", succeeded.error().message);
  if (*succeeded) co_await forever();
  co_return fail(Code::internal, "the start command failed: {}", printable(start.status()));
}

Task<Result<>> until_ready(const Template& description, const Command& start, Command& ready) {
  if (!description.start_command.empty()) {
    while (!start.has_started()) co_await sleep_for(10ms);
    if (description.ready_command.empty()) co_await sleep_for(grace);
  }
  while (true) {
    const Result<bool> succeeded = co_await ready.run();
    // Even an empty ready command is run, since it loads the shell into the saved memory. Its failure is ignored, since
    // an image need not have a shell.
    if (description.ready_command.empty() || (succeeded && *succeeded)) co_return {};
    if (!succeeded) co_return fail(Code::internal, "cannot run the ready command: {}", succeeded.error().message);
    co_await sleep_for(between_ready_checks);
  }
}

Task<Result<>> prepare(const Vmm& vmm, const AgentAccess& agent, const Template& description,
                       const std::string& egress_certificate) {
  const std::chrono::seconds limit(description.ready_timeout);
  const auto serving = co_await within(std::max(limit, step_timeout), until_serving(vmm, agent));
  if (!serving)
    co_return with_console(Error(Code::internal, "the guest's agent did not come up"),
                           console_tail(vmm.directory(), false));
  CO_TRY(*serving);
  CO_TRY(co_await post(agent, "/init", init_body(agent, description)));
  if (!egress_certificate.empty()) {
    // So that the start command inherits the variables that name the certificate. The bridge reports any refusal.
    const EgressSetup setup{egress_certificate};
    std::ignore = co_await post(agent, "/egress", to_json(setup));
  }

  Command start(agent, description, description.start_command, "start-command");
  Command ready(agent, description, description.ready_command, "ready-command");
  Task<Result<>> work = until_ready(description, start, ready);
  if (!description.start_command.empty()) work = first_of(until_failed(start), std::move(work));
  const auto outcome = co_await within(limit, std::move(work));
  if (outcome && *outcome) co_return {};
  const Error error =
      outcome ? outcome->error() : fail(Code::internal, "the ready command did not succeed in {} s", limit.count());
  co_return ready.with_output(start.with_output(error));
}

}  // namespace

Result<> prepare_guest(const Vmm& vmm, const AgentAccess& agent, const Template& description,
                       const std::string& egress_certificate) {
  return run_loop(prepare(vmm, agent, description, egress_certificate));
}

Result<> freeze_workload(const AgentAccess& agent) { return run_loop(post(agent, "/freeze?mode=hierarchy", "")); }

}  // namespace envd::launcher
