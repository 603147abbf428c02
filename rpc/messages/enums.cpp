#include "rpc/messages/filesystem.hpp"
#include "rpc/messages/process.hpp"
#include "rpc/messages/text.hpp"

namespace envd::msg {

// Real-time signals have no names, and are sent by number.
EnumType describe(Signal) {
  static constexpr auto values = std::to_array<EnumValue>(
      {{0, "UNSPECIFIED"}, {1, "SIGHUP"},   {2, "SIGINT"},     {3, "SIGQUIT"},  {4, "SIGILL"},     {5, "SIGTRAP"},
       {6, "SIGABRT"},     {7, "SIGBUS"},   {8, "SIGFPE"},     {9, "SIGKILL"},  {10, "SIGUSR1"},   {11, "SIGSEGV"},
       {12, "SIGUSR2"},    {13, "SIGPIPE"}, {14, "SIGALRM"},   {15, "SIGTERM"}, {16, "SIGSTKFLT"}, {17, "SIGCHLD"},
       {18, "SIGCONT"},    {19, "SIGSTOP"}, {20, "SIGTSTP"},   {21, "SIGTTIN"}, {22, "SIGTTOU"},   {23, "SIGURG"},
       {24, "SIGXCPU"},    {25, "SIGXFSZ"}, {26, "SIGVTALRM"}, {27, "SIGPROF"}, {28, "SIGWINCH"},  {29, "SIGIO"},
       {30, "SIGPWR"},     {31, "SIGSYS"}});
  return {"SIGNAL_", values};
}

EnumType describe(SignalScope) {
  static constexpr auto values =
      std::to_array<EnumValue>({{0, "UNSPECIFIED"}, {1, "PROCESS"}, {2, "GROUP"}, {3, "TREE"}});
  return {"SIGNAL_SCOPE_", values};
}

EnumType describe(FileType) {
  static constexpr auto values =
      std::to_array<EnumValue>({{0, "UNSPECIFIED"}, {1, "FILE"}, {2, "DIRECTORY"}, {3, "SYMLINK"}});
  return {"FILE_TYPE_", values};
}

EnumType describe(EventType) {
  static constexpr auto values = std::to_array<EnumValue>(
      {{0, "UNSPECIFIED"}, {1, "CREATE"}, {2, "WRITE"}, {3, "REMOVE"}, {4, "RENAME"}, {5, "CHMOD"}});
  return {"EVENT_TYPE_", values};
}

EnumType describe(GrepOutput) {
  static constexpr auto values =
      std::to_array<EnumValue>({{0, "UNSPECIFIED"}, {1, "LINES"}, {2, "FILES"}, {3, "COUNTS"}});
  return {"GREP_OUTPUT_", values};
}

}  // namespace envd::msg
