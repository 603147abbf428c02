// The launcher's own copy of a template, which nothing changes: STATE/bases/BUILD-ID. Guests start from there, so the
// template itself may be rebuilt, overwritten or deleted at any time.
//
// Each file is copied once, however many templates name it: STATE/files/FINGERPRINT is a further link to the copy.
#pragma once

#include <string>

#include "base/fd.hpp"
#include "launcher/template.hpp"

namespace envd::launcher {

struct Base {
  // Copies the template if this is its first use.
  static Result<Base> of(const Template& source);

  // For changing the base. Others who would change it wait, and those who only read it do not.
  Result<Fd> lock() const;

  std::string build_id;
  Template description;
  Fd in_use;  // keeps it from being swept
};

// Removes the bases whose templates have changed or gone, and the files that no image links. Failures are logged.
void sweep_bases();

}  // namespace envd::launcher
