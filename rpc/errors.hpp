// The wire formats of an Error. Connect names its code with a string; REST gives the HTTP status as a number.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd {

std::string_view code_name(Code code);
// The status of a unary Connect error.
int connect_status(Code code);
// The error's own status if it has one; 507 for a full disk; else as for Connect.
int rest_status(const Error& error);

// {"code":"not_found","message":"..."}
std::string connect_error_body(const Error& error);
// {"code":404,"message":"..."}
std::string rest_error_body(const Error& error);

// Converts an error response, in either format or as plain text, to an Error that keeps the HTTP status.
Error error_from_response(int status, std::string_view body);
// The payload of a stream's closing frame.
std::string end_of_stream_body(const Result<>& outcome);
Result<> outcome_from_end_of_stream(std::string_view body);

}  // namespace envd
