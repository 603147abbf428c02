// The verbs of a launcher whose sandboxes are microVMs, for any VMM.
#pragma once

#include <array>

#include "launcher/microvm/vmm.hpp"

namespace envd::launcher::microvm {

Result<Launched> create(OpenVmm open, const Request& request);
Result<> kill(OpenVmm open, const Request& request);
Result<> pause(OpenVmm open, const Request& request);
Result<Resumed> resume(OpenVmm open, const Request& request);
Result<> snapshot(OpenVmm open, const Request& request);
Result<GuestStatus> status(OpenVmm open, const Request& request);
Result<> share_snapshot(const Request& request);
Result<> forget_snapshot(const Request& request);
Result<> export_disk(const Request& request);
Result<ListedTemplates> templates(const Request& request);

template <OpenVmm Open>
inline constexpr std::array<Verb, 10> verbs = {{
    {"create", answering<create, Open>},
    {"kill", answering<kill, Open>},
    {"pause", answering<pause, Open>},
    {"resume", answering<resume, Open>},
    {"snapshot", answering<snapshot, Open>},
    {"status", answering<status, Open>},
    {"share-snapshot", answering<share_snapshot>},
    {"forget-snapshot", answering<forget_snapshot>},
    {"export-disk", answering<export_disk>},
    {"templates", answering<templates>},
}};

}  // namespace envd::launcher::microvm
