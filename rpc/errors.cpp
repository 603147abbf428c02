#include "rpc/errors.hpp"

#include <array>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "rpc/codec/codec.hpp"

namespace envd {
namespace {

struct CodeRow {
  Code code;
  std::string_view name;
  int status;
};

// Where codes share a status, that status maps back to the first of them.
constexpr std::array<CodeRow, 16> codes{{
    {Code::invalid_argument, "invalid_argument", 400},
    {Code::failed_precondition, "failed_precondition", 400},
    {Code::out_of_range, "out_of_range", 400},
    {Code::unauthenticated, "unauthenticated", 401},
    {Code::permission_denied, "permission_denied", 403},
    {Code::not_found, "not_found", 404},
    {Code::already_exists, "already_exists", 409},
    {Code::aborted, "aborted", 409},
    {Code::resource_exhausted, "resource_exhausted", 429},
    {Code::canceled, "canceled", 499},
    {Code::internal, "internal", 500},
    {Code::unknown, "unknown", 500},
    {Code::data_loss, "data_loss", 500},
    {Code::unimplemented, "unimplemented", 501},
    {Code::unavailable, "unavailable", 503},
    {Code::deadline_exceeded, "deadline_exceeded", 504},
}};

const CodeRow& row_of(Code code) {
  for (const CodeRow& row : codes) {
    if (row.code == code) return row;
  }
  return codes.front();
}

struct ConnectError {
  std::string code;
  std::string message;
  void describe(Fields& f) { f.add(1, "code", code).add(2, "message", message); }

  Error to_error() const {
    for (const CodeRow& row : codes) {
      if (row.name == code) return {row.code, message};
    }
    return {Code::unknown, message};
  }
};

struct RestError {
  std::string message;
  void describe(Fields& f) { f.add(1, "message", message); }
};

struct EndOfStream {
  std::optional<ConnectError> error;
  void describe(Fields& f) { f.add(1, "error", error); }
};

Code code_of_status(int status) {
  for (const CodeRow& row : codes) {
    if (row.status == status) return row.code;
  }
  return status == 502 ? Code::unavailable : Code::unknown;
}

}  // namespace

std::string_view code_name(Code code) { return row_of(code).name; }

int connect_status(Code code) { return row_of(code).status; }

int rest_status(const Error& error) {
  if (error.status != 0) return error.status;
  return error.os_error == ENOSPC || error.os_error == EDQUOT ? 507 : connect_status(error.code);
}

std::string connect_error_body(const Error& error) {
  std::string body;
  JsonWriter(body).begin_object().member("code", code_name(error.code)).member("message", error.message).end_object();
  return body;
}

std::string rest_error_body(const Error& error) {
  std::string body;
  JsonWriter(body).begin_object().member("code", rest_status(error)).member("message", error.message).end_object();
  return body;
}

Error error_from_response(int status, std::string_view body) {
  if (ConnectError sent; decode_json(body, sent) && !sent.code.empty()) return sent.to_error().with_status(status);
  RestError sent;
  if (!decode_json(body, sent) || sent.message.empty()) sent.message = trim(body.substr(0, 512));
  if (sent.message.empty()) sent.message = fmt::format("HTTP status {}", status);
  return Error(code_of_status(status), sent.message).with_status(status);
}

std::string end_of_stream_body(const Result<>& outcome) {
  return outcome ? "{}" : fmt::format(R"({{"error":{}}})", connect_error_body(outcome.error()));
}

Result<> outcome_from_end_of_stream(std::string_view body) {
  EndOfStream end;
  TRY(decode_json(body, end));
  if (end.error) return end.error->to_error();
  return {};
}

}  // namespace envd
