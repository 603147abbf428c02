// The messages of rpc/spec/process.proto.
#pragma once

#include "base/fields.hpp"

namespace envd::msg {

// Its numbers are Linux's.
enum class Signal : std::int32_t { unspecified = 0 };
EnumType describe(Signal);

enum class SignalScope : std::int32_t { unspecified, process, group, tree };
EnumType describe(SignalScope);

struct ProcessConfig {
  std::string cmd;
  std::vector<std::string> args;
  StringMap envs;
  std::optional<std::string> cwd;
  void describe(Fields& f) { f.add(1, "cmd", cmd).add(2, "args", args).add(3, "envs", envs).add(4, "cwd", cwd); }
};

struct Size {
  std::uint32_t cols = 0;
  std::uint32_t rows = 0;
  void describe(Fields& f) { f.add(1, "cols", cols).add(2, "rows", rows); }
};

struct Pty {
  std::optional<Size> size;
  void describe(Fields& f) { f.add(1, "size", size); }
};

struct ProcessSelector {
  std::optional<std::uint32_t> pid;
  std::optional<std::string> tag;
  void describe(Fields& f) { f.add(1, "pid", pid).add(2, "tag", tag).oneof(); }
};

struct ProcessInput {
  std::optional<std::string> in;  // "stdin", like "stdout" and "stderr", is a macro
  std::optional<std::string> pty;
  void describe(Fields& f) { f.bytes(1, "stdin", in).bytes(2, "pty", pty).oneof(); }
};

struct ProcessInfo {
  std::optional<ProcessConfig> config;
  std::uint32_t pid = 0;
  std::optional<std::string> tag;
  std::string user;
  bool terminal = false;
  std::int64_t wall_micros = 0;
  void describe(Fields& f) {
    f.add(1, "config", config).add(2, "pid", pid).add(3, "tag", tag);
    f.add(100, "user", user).add(101, "terminal", terminal).add(102, "wall_micros", wall_micros);
  }
};

struct StartEvent {
  std::uint32_t pid = 0;
  std::int64_t output_bytes = 0;
  bool terminal = false;
  std::string cmd_id;
  void describe(Fields& f) {
    f.add(1, "pid", pid)
        .add(100, "output_bytes", output_bytes)
        .add(101, "terminal", terminal)
        .add(102, "cmd_id", cmd_id);
  }
};

struct DataEvent {
  std::optional<std::string> out;
  std::optional<std::string> err;
  std::optional<std::string> pty;
  std::int64_t offset = 0;
  void describe(Fields& f) {
    f.bytes(1, "stdout", out).bytes(2, "stderr", err).bytes(3, "pty", pty).oneof().add(100, "offset", offset);
  }
};

struct GapEvent {
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
  void describe(Fields& f) { f.add(1, "offset", offset).add(2, "bytes", bytes); }
};

struct Usage {
  std::int64_t wall_micros = 0;
  std::int64_t user_micros = 0;
  std::int64_t system_micros = 0;
  std::int64_t peak_memory_bytes = 0;
  void describe(Fields& f) {
    f.add(1, "wall_micros", wall_micros).add(2, "user_micros", user_micros).add(3, "system_micros", system_micros);
    f.add(4, "peak_memory_bytes", peak_memory_bytes);
  }
};

struct EndEvent {
  std::optional<std::int32_t> exit_code;  // with presence, since some clients need an explicit 0
  bool exited = false;
  std::string status;
  std::optional<std::string> error;
  std::int32_t signal = 0;
  bool timed_out = false;
  bool oom_killed = false;
  std::optional<Usage> usage;
  void describe(Fields& f) {
    f.zigzag(1, "exit_code", exit_code).add(2, "exited", exited).add(3, "status", status).add(4, "error", error);
    f.add(100, "signal", signal).add(101, "timed_out", timed_out).add(102, "oom_killed", oom_killed);
    f.add(103, "usage", usage);
  }
};

struct ProcessEvent {
  std::optional<StartEvent> start;
  std::optional<DataEvent> data;
  std::optional<EndEvent> end;
  std::optional<Empty> keepalive;
  std::optional<GapEvent> gap;
  void describe(Fields& f) {
    f.add(1, "start", start).add(2, "data", data).add(3, "end", end).add(4, "keepalive", keepalive);
    f.add(100, "gap", gap).oneof();
  }
};

struct Limits {
  std::int64_t memory_bytes = 0;
  std::uint32_t cpu_millis = 0;
  std::uint32_t pids = 0;
  void describe(Fields& f) {
    f.add(1, "memory_bytes", memory_bytes).add(2, "cpu_millis", cpu_millis).add(3, "pids", pids);
  }
};

struct StartRequest {
  std::optional<ProcessConfig> process;
  std::optional<Pty> pty;
  std::optional<std::string> tag;
  std::optional<bool> has_stdin;
  std::optional<Limits> limits;
  std::string seccomp_profile;
  std::string request_id;
  std::int64_t timeout_ms = 0;
  void describe(Fields& f) {
    f.add(1, "process", process).add(2, "pty", pty).add(3, "tag", tag).add(4, "stdin", has_stdin);
    f.add(100, "limits", limits).add(101, "seccomp_profile", seccomp_profile).add(102, "request_id", request_id);
    f.add(103, "timeout_ms", timeout_ms);
  }
};

// StartResponse and ConnectResponse.
struct EventResponse {
  std::optional<ProcessEvent> event;
  void describe(Fields& f) { f.add(1, "event", event); }
};

struct ConnectRequest {
  std::optional<ProcessSelector> process;
  std::optional<std::int64_t> offset;
  void describe(Fields& f) { f.add(1, "process", process).add(100, "offset", offset); }
};

struct CloseStdinRequest {
  std::optional<ProcessSelector> process;
  void describe(Fields& f) { f.add(1, "process", process); }
};

struct ListResponse {
  std::vector<ProcessInfo> processes;
  void describe(Fields& f) { f.add(1, "processes", processes); }
};

struct UpdateRequest {
  std::optional<ProcessSelector> process;
  std::optional<Pty> pty;
  void describe(Fields& f) { f.add(1, "process", process).add(2, "pty", pty); }
};

struct SendInputRequest {
  std::optional<ProcessSelector> process;
  std::optional<ProcessInput> input;
  std::string request_id;
  void describe(Fields& f) { f.add(1, "process", process).add(2, "input", input).add(100, "request_id", request_id); }
};

struct SendSignalRequest {
  std::optional<ProcessSelector> process;
  Signal signal{};
  SignalScope scope{};
  void describe(Fields& f) { f.add(1, "process", process).add(2, "signal", signal).add(100, "scope", scope); }
};

struct StreamInputStart {
  std::optional<ProcessSelector> process;
  void describe(Fields& f) { f.add(1, "process", process); }
};

struct StreamInputData {
  std::optional<ProcessInput> input;
  void describe(Fields& f) { f.add(2, "input", input); }
};

struct StreamInputRequest {
  std::optional<StreamInputStart> start;
  std::optional<StreamInputData> data;
  std::optional<Empty> keepalive;
  void describe(Fields& f) { f.add(1, "start", start).add(2, "data", data).add(3, "keepalive", keepalive).oneof(); }
};

}  // namespace envd::msg
