// Repairs the syntax errors in a response head that curl and browsers accept, and that Beast does not. No I/O.
#pragma once

#include <string>
#include <string_view>

namespace envd::http {

// Appends one line, given without its LF, to `head` in strict form. It repairs a bare LF, a status with no space after
// it, and space before a field's colon. Whatever else is wrong is left for the parser to refuse.
void append_repaired_line(std::string& head, std::string_view line);

}  // namespace envd::http
