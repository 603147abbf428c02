# shellcheck shell=bash
# Sets up an interactive bash that reads its commands from the agent; language.cpp writes them.
# Only an interactive shell drops a whole run at SIGINT, however deep in functions and loops, and
# outlives an unset variable.
#
# The shell's own output (prompts, notices, traces of these functions) goes to /dev/null. Each run
# gets the real stdout and stderr from 61 and 62, and sees neither those nor the channel.
exec 61>&1 62>&3 >/dev/null 3>&- 4<&-
unset PROMPT_COMMAND HISTFILE MAILCHECK TMOUT
set +o history +o histexpand -o errtrace
shopt -s execfail

__envd_begin() {
  __envd_status='' __envd_running=1
  builtin export -n "${!__envd_@}" # under `set -a`, a long run would fail every exec
  builtin trap - INT
  builtin echo began >&0
}

# A signal that comes too late for its run must not cut the report short.
__envd_ran() {
  __envd_status=$?
  builtin trap '' INT
}

# An interrupt may discard this call, so the agent resends it with each interrupt, and only one call reports. The report
# comes last: a child forked just as the interrupt arrived has missed it, and bash waits for that child after the next
# command. The agent must see the run as unfinished meanwhile, so that it interrupts again.
__envd_end__() {
  builtin trap '' INT
  builtin set +e
  if [[ -v __envd_running ]]; then
    builtin unset __envd_running __envd_code
    builtin echo "done ${__envd_status:-130}" >&0
  fi
}

# Under `set -e`, a failure ends the run and not the shell.
__envd_failed() {
  if [[ $- == *e* && $BASHPID == "$$" ]]; then
    __envd_status=$1
    builtin set +e
    builtin kill -INT $$
  fi
}
trap '{ __envd_failed $?; } 2>/dev/null' ERR
trap 'exit 143' TERM # which an interactive shell would ignore

echo ready >&0
