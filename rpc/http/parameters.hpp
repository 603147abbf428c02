// The parameters of Content-Type and Content-Disposition.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace envd::http {

// From `form-data; name="file"`, the value of "name". The form `name*=UTF-8''...` wins over the plain one.
std::optional<std::string> header_parameter(std::string_view header, std::string_view name);

// The `filename` of a form's part. Form encoders write a quote, CR and LF as %22, %0D and %0A, and escape nothing else.
std::optional<std::string> form_file_name(std::string_view content_disposition);

// A Content-Disposition for a download, whatever bytes the name holds.
std::string inline_disposition(std::string_view file_name);

}  // namespace envd::http
