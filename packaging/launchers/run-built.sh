# shellcheck shell=sh disable=SC2154
# Runs this checkout's envd-launcher. The scripts beside this one source it, with their own path in $self.
build=${self%"$1"}../../build
case ${ENVD_PRESET:-release} in
  release) programs=$build/bin ;;
  *) programs=$build/$ENVD_PRESET/bin ;;
esac
launcher=${ENVD_BIN_DIR:-$programs}/envd-launcher
[ ! -x "$launcher" ] || exec "$launcher" "$@"

quoted=$(printf %s "$launcher" | tr -d '[:cntrl:]' | sed 's/["\\]/\\&/g')
printf '{"code":500,"message":"%s is not built: run ./dev build, or set ENVD_BIN_DIR"}\n' "$quoted"
exit 1
