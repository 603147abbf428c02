// The launcher's immutable copy of a template: STATE/bases/BUILD-ID. Guests start from there, so the template itself
// may be rebuilt, overwritten or deleted at any time.
//
// Each file is copied once, however many templates name it: STATE/files/FINGERPRINT is another hard link to the copy.
#pragma once

#include <string>

#include "base/fd.hpp"
#include "launcher/template.hpp"

namespace envd::launcher {

struct Base {
  // Copies the template if this is its first use.
  static Result<Base> of(const Template& source);

  // An exclusive lock for changing the base. It blocks other writers, but not readers.
  Result<Fd> lock() const;

  std::string build_id;
  Template description;
  Fd in_use;  // a shared lock, which stops `sweep_bases` from removing it
};

// Removes the bases whose templates have changed or gone, and the files that no image links. Failures are logged.
void sweep_bases();

}  // namespace envd::launcher
