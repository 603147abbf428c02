#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/task_group.hpp"
#include "guest/metadata.hpp"
#include "rpc/http/client.hpp"

namespace envd::guest {

struct Url {
  Address address;
  std::string host;  // for the header
  std::string target;
};

// "http://IP[:PORT][/PATH]".
Result<Url> parse_url(std::string_view text);

// Posts each line of the log, once, to the collector that the metadata names. Until there is one, and while it lags,
// lines wait; past 1 MiB the oldest are dropped. There can be only one at a time.
class LogExporter {
 public:
  LogExporter();
  LogExporter(const LogExporter&) = delete;
  LogExporter& operator=(const LogExporter&) = delete;
  ~LogExporter();

  void direct(const Metadata& metadata);

 private:
  struct Queue;

  Task<> send_all();
  Task<Result<>> send(std::string line);

  std::shared_ptr<Queue> queue_;  // shared with the threads that log
  std::optional<Url> collector_;
  std::string labels_;  // a JSON object
  std::unique_ptr<http::Client> connection_;
  TaskGroup sender_;
};

}  // namespace envd::guest
