#include "agent/machine/saved_state.hpp"

#include "guest/files.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::agent {
namespace {

// The agent that reads this may be newer or older than the one that wrote it: add fields, and rename none.
struct SavedState {
  std::optional<std::string> token;
  std::optional<Timestamp> newest_init;
  StringMap init_variables;
  StringMap internal_variables;
  std::string default_user;
  std::string default_workdir;
  bool start_command_ran = false;

  void describe(Fields& f) {
    f.add(1, "token", token).add(2, "newestInit", newest_init);
    f.add(3, "initVariables", init_variables).add(4, "internalVariables", internal_variables);
    f.add(5, "defaultUser", default_user).add(6, "defaultWorkdir", default_workdir);
    f.add(7, "startCommandRan", start_command_ran);
  }
};

std::string state_file() { return guest::run_path("state"); }

}  // namespace

bool can_keep_state() { return guest::is_in_memory("/run") || guest::is_in_memory(std::string(guest::run_directory)); }

Result<> save_state(const Sandbox& sandbox, bool start_command_ran) {
  const SavedState state{sandbox.token.value(),      sandbox.newest_init,  sandbox.init_variables,
                         sandbox.internal_variables, sandbox.default_user, sandbox.default_workdir,
                         start_command_ran};
  return guest::put_file(state_file(), to_json(state), 0600);
}

Result<> restore_state(Sandbox& sandbox, bool& start_command_ran) {
  TRY_LET(text, guest::read_if_present(state_file()));
  if (text.empty()) return {};
  SavedState state;
  if (const Result<> read = decode_json(text, state); !read) return read.error().with_context(state_file());
  if (state.token) sandbox.token.set(std::move(state.token));
  sandbox.newest_init = state.newest_init;
  sandbox.init_variables = std::move(state.init_variables);
  sandbox.internal_variables.merge(state.internal_variables);
  sandbox.default_user = std::move(state.default_user);
  sandbox.default_workdir = std::move(state.default_workdir);
  start_command_ran = state.start_command_ran;
  return {};
}

}  // namespace envd::agent
