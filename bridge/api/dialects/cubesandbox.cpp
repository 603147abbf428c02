#include "bridge/api/dialects/cubesandbox.hpp"

#include "bridge/api/messages.hpp"
#include "rpc/json_object.hpp"

namespace envd::bridge::cubesandbox {

void read_lifecycle(JsonObject& body, SandboxRecord& record) {
  SandboxLifecycle given{record.access.auto_resume, "kill"};
  body.read("lifecycle", given);
  if (given.on_timeout != "kill" && given.on_timeout != "pause")
    body.reject("lifecycle.onTimeout", "must be kill or pause");
  record.access.auto_resume = given.auto_resume;
  record.policy.auto_pause |= given.on_timeout == "pause";
}

}  // namespace envd::bridge::cubesandbox
