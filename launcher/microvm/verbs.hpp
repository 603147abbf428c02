// The verbs of a launcher whose sandboxes are microVMs, for any VMM.
#pragma once

#include <array>

#include "launcher/microvm/vmm.hpp"

namespace envd::launcher::microvm {

Result<> create(OpenVmm open, Request& request, JsonWriter& answer);
Result<> kill(OpenVmm open, Request& request, JsonWriter& answer);
Result<> pause(OpenVmm open, Request& request, JsonWriter& answer);
Result<> resume(OpenVmm open, Request& request, JsonWriter& answer);
Result<> snapshot(OpenVmm open, Request& request, JsonWriter& answer);
Result<> status(OpenVmm open, Request& request, JsonWriter& answer);
Result<> share_snapshot(Request& request, JsonWriter& answer);
Result<> forget_snapshot(Request& request, JsonWriter& answer);
Result<> export_disk(Request& request, JsonWriter& answer);
Result<> templates(Request& request, JsonWriter& answer);

template <auto Run, OpenVmm Open>
Result<> on(Request& request, JsonWriter& answer) {
  return Run(Open, request, answer);
}

template <OpenVmm Open>
inline constexpr std::array<Verb, 10> verbs = {{
    {"create", on<create, Open>},
    {"kill", on<kill, Open>},
    {"pause", on<pause, Open>},
    {"resume", on<resume, Open>},
    {"snapshot", on<snapshot, Open>},
    {"status", on<status, Open>},
    {"share-snapshot", share_snapshot},
    {"forget-snapshot", forget_snapshot},
    {"export-disk", export_disk},
    {"templates", templates},
}};

}  // namespace envd::launcher::microvm
