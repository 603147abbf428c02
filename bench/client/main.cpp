// bench-client MEASURE [FLAGS] [-- OPERAND...] prints one JSON object of timings in milliseconds.
#include <algorithm>
#include <ctime>
#include <map>

#include "base/flags.hpp"
#include "base/json_writer.hpp"
#include "base/runtime.hpp"
#include "target.hpp"

namespace envd::bench {
namespace {

const std::map<std::string_view, Measure> measures{
    {"run", run_commands},   {"hold", hold_commands},   {"echo", echo_keys},
    {"call", list_commands}, {"spawn", spawn_directly}, {"start", start_server},
    {"upload", upload},      {"download", download},    {"list", list_directory},
};

Result<Job> read_job(Arguments arguments) {
  Job job;
  std::string address = "tcp://127.0.0.1:0";
  bool binary = false;
  Flags flags;
  flags.add({"address", "ADDRESS", ""}, address);
  flags.add({"token", "TOKEN", ""}, job.target.token);
  flags.add({"sandbox", "ID", ""}, job.target.sandbox);
  flags.add({"binary", "", ""}, binary);
  flags.add({"count", "N", ""}, job.count);
  flags.add({"parallel", "N", ""}, job.parallel);
  flags.add({"size", "SIZE", ""}, job.size);
  TRY_LET(operands, flags.parse(arguments));
  TRY_LET(parsed, Address::parse(address));
  job.operands = std::move(operands);
  job.target.address = std::move(parsed);
  job.target.codec = binary ? Codec::proto : Codec::json;
  return job;
}

Result<> run(Arguments arguments) {
  if (arguments.empty() || !measures.contains(arguments[0])) return fail(Code::invalid_argument, "name a measure");
  TRY_LET(job, read_job(arguments.subspan(1)));
  Samples samples;
  const TimePoint began = Clock::now();
  const std::clock_t cpu_before = std::clock();
  TRY(run_loop(measures.at(arguments[0])(job, samples)));

  const auto millis = [](Duration time) { return std::chrono::duration<double, std::milli>(time).count(); };
  std::string line;
  JsonWriter json(line);
  json.begin_object().member("total", millis(Clock::now() - began));
  json.member("cpu", 1000.0 * static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC);
  std::sort(samples.begin(), samples.end());
  json.member("median", millis(samples.at(samples.size() / 2)));
  json.member("p99", millis(samples.at(samples.size() * 99 / 100))).end_object();
  return write_all(STDOUT_FILENO, line + "\n");
}

}  // namespace
}  // namespace envd::bench

int main(int argc, char** argv) {
  envd::prepare_process();
  envd::raise_descriptor_limit();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const envd::Result<> outcome = envd::bench::run(arguments);
  if (!outcome) std::ignore = envd::write_all(STDERR_FILENO, outcome.error().message + "\n");
  return outcome ? 0 : 1;
}
