#pragma once

#include <list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/files/transfer.hpp"
#include "fs/upload.hpp"
#include "rpc/http/multipart.hpp"

namespace envd::agent {

// Writes the files of one upload. Files are staged, and committed only once the whole body has been read without error,
// unless there are too many to keep staged. One pool job at a time uses it.
class Receiver {
 public:
  struct State {
    struct File {
      std::string path;
      fs::StagedFile::State content;
      void describe(Fields& f) { f.bytes(1, "path", path).add(2, "content", content); }
    };
    std::optional<http::MultipartParser> parser;
    std::vector<File> staged;
    std::vector<std::string> targets;
    std::string answer;
    bool is_in_file = false, has_other_parts = false;
    void describe(Fields& f) {
      f.add(1, "parser", parser).add(2, "staged", staged).bytes(3, "targets", targets).bytes(4, "answer", answer);
      f.add(5, "is_in_file", is_in_file).add(6, "has_other_parts", has_other_parts);
    }
  };

  // With no parser, the body is the file itself.
  Receiver(fs::Caller caller, fs::UploadOptions options, std::string path, std::optional<http::MultipartParser> parser)
      : caller_(std::move(caller)), options_(std::move(options)), path_(std::move(path)), parser_(std::move(parser)) {}

  // A BodyJob.
  Result<std::string> receive(fs::Input& body, const BodyProgress& progress);

  // Call on the loop thread, while no job uses the receiver.
  Result<State> save() const;
  void adopt(State state);

 private:
  Result<> receive_all(fs::Input& body);
  Result<> receive_parts(fs::Input& body);
  Result<> begin_part(std::string_view disposition);
  Result<> add(std::string_view path);
  Result<> commit();

  fs::Caller caller_;
  fs::UploadOptions options_;
  std::string path_;
  std::optional<http::MultipartParser> parser_;
  std::list<std::pair<std::string, fs::StagedFile>> adopted_;  // staged before an upgrade, with unresolved paths
  std::list<fs::Upload> staged_;
  std::set<std::string> targets_;
  std::string answer_;       // the elements of the response's JSON array
  bool is_in_file_ = false;  // body data goes to the last of `staged_`
  bool has_other_parts_ = false;
  Charge charge_;
};

}  // namespace envd::agent
