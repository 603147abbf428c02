#include "bridge/api/dialects/cubesandbox.hpp"

namespace envd::bridge::cubesandbox {

void read_lifecycle(JsonObject& body, SandboxRecord& record) {
  std::string on_timeout = "kill";
  JsonObject lifecycle = body.object("lifecycle");
  lifecycle.read("onTimeout", on_timeout).read("autoResume", record.access.auto_resume);
  if (on_timeout != "kill" && on_timeout != "pause") lifecycle.reject("onTimeout", "must be kill or pause");
  record.policy.auto_pause |= on_timeout == "pause";
}

}  // namespace envd::bridge::cubesandbox
