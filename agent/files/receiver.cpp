#include "agent/files/receiver.hpp"

#include "base/json_writer.hpp"
#include "fs/path.hpp"
#include "rpc/http/parameters.hpp"

namespace envd::agent {
namespace {

// Each staged file holds two descriptors.
constexpr std::size_t max_staged_files = 256;
constexpr std::size_t max_files = 100'000;
constexpr std::size_t bytes_per_file = 128;  // in the table of targets and in the answer, besides its names

}  // namespace

Result<> Receiver::add(std::string_view path) {
  if (targets_.size() == max_files) {
    return fail(Code::resource_exhausted, "one upload is limited to {} files; POST /archive is not", max_files);
  }
  if (staged_.size() == max_staged_files) TRY(commit());
  TRY_LET(upload, fs::Upload::begin(caller_, path, options_));
  TRY(charge_.add(bytes_per_file + upload.real_path().size() + 2 * upload.path().size(), "the names in this form"));
  if (!targets_.insert(upload.real_path()).second) {
    return fail(Code::invalid_argument, "more than one part is for '{}'", upload.path());
  }
  staged_.push_back(std::move(upload));
  is_in_file_ = true;
  return {};
}

Result<> Receiver::commit() {
  for (; !staged_.empty(); staged_.pop_front()) {
    fs::Upload& upload = staged_.front();
    TRY(upload.commit());
    if (!answer_.empty()) answer_ += ',';
    JsonWriter json(answer_);
    json.begin_object()
        .member("name", fs::base_name(upload.path()))
        .member("path", upload.path())
        .member("type", "file");
    if (!upload.stored_metadata().empty()) {
      json.key("metadata").begin_object();
      for (const auto& [key, value] : upload.stored_metadata()) json.member(key, value);
      json.end_object();
    }
    json.end_object();
  }
  return {};
}

Result<> Receiver::begin_part(std::string_view disposition) {
  is_in_file_ = false;
  if (http::header_parameter(disposition, "name") != "file") {
    has_other_parts_ = true;
    return {};
  }
  const std::string target = path_.empty() ? http::form_file_name(disposition).value_or("") : path_;
  if (target.empty()) return fail(Code::invalid_argument, "a file part has no filename, and the URL has no path");
  return add(target);
}

Result<> Receiver::receive_parts(fs::Input& body) {
  using Kind = http::MultipartParser::Event::Kind;
  while (true) {
    TRY_LET(event, parser_->next());
    if (event.kind == Kind::end && has_other_parts_ && targets_.empty()) {
      return fail(Code::invalid_argument, "no part of the form is named 'file'");
    }
    if (event.kind == Kind::end) return fs::drain(body);
    if (event.kind == Kind::need_more) {
      TRY_LET(piece, body.next());
      if (piece.empty()) return fail(Code::invalid_argument, "the multipart body ends before its closing boundary");
      parser_->feed(piece);
    } else if (event.kind == Kind::part) {
      TRY(begin_part(event.text));
    } else if (is_in_file_) {
      TRY(staged_.back().write(event.text));
    }
  }
}

Result<> Receiver::receive_all(fs::Input& body) {
  for (; !adopted_.empty(); adopted_.pop_front()) {
    TRY_LET(upload, fs::Upload::begin(caller_, adopted_.front().first, options_));
    TRY(upload.continue_with(std::move(adopted_.front().second)));
    staged_.push_back(std::move(upload));
  }
  if (!parser_ && !is_in_file_) TRY(add(path_));
  TRY(parser_ ? receive_parts(body) : staged_.back().write(body));
  return commit();
}

Result<std::string> Receiver::receive(fs::Input& body, const BodyProgress& progress) {
  options_.cancelled = &progress.cancelled;
  const Result<> received = receive_all(body);
  if (received) return fmt::format("[{}]", answer_);
  if (!progress.was_suspended(received.error())) {  // clean up on the pool, since close() may block
    staged_.clear();
    adopted_.clear();
  }
  return received.error();
}

Result<Receiver::State> Receiver::save() const {
  State state{parser_, {}, {targets_.begin(), targets_.end()}, answer_, is_in_file_, has_other_parts_};
  for (const fs::Upload& upload : staged_) {
    if (!upload.staged()) return handover::busy("a device or a FIFO is being uploaded to");
    state.staged.push_back({upload.path(), upload.staged()->save()});
  }
  return state;
}

void Receiver::adopt(State state) {
  parser_ = std::move(state.parser);
  for (State::File& file : state.staged) adopted_.emplace_back(std::move(file.path), file.content);
  targets_.insert(state.targets.begin(), state.targets.end());
  answer_ = std::move(state.answer);
  is_in_file_ = state.is_in_file;
  has_other_parts_ = state.has_other_parts;
  charge_.force(targets_.size() * bytes_per_file + answer_.size());
}

}  // namespace envd::agent
