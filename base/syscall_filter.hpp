// A seccomp filter that a host-side helper puts on itself. Its users link libseccomp.
#pragma once

#include <seccomp.h>
#include <sys/mman.h>

#include <cstdint>
#include <initializer_list>
#include <memory>

#include "base/result.hpp"

namespace envd {

// A sanitizer makes system calls of its own, so its builds go unconfined.
#ifdef ENVD_SANITIZED
inline constexpr bool is_sanitized = true;
#else
inline constexpr bool is_sanitized = false;
#endif

class SyscallFilter {
 public:
  // `otherwise` is an SCMP_ACT. Memory may be mapped, but never to be executed.
  explicit SyscallFilter(std::uint32_t otherwise) : filter_(::seccomp_init(otherwise), ::seccomp_release) {
    allow_if(SCMP_SYS(mmap), {.arg = 2, .op = SCMP_CMP_MASKED_EQ, .datum_a = PROT_EXEC, .datum_b = 0});
  }

  // libseccomp skips the system calls that this architecture lacks.
  void allow(std::initializer_list<int> calls) {
    for (const int call : calls) add(call, nullptr);
  }
  void allow_if(int call, unsigned argument, std::uint64_t value) {
    allow_if(call, {.arg = argument, .op = SCMP_CMP_EQ, .datum_a = value});
  }

  Result<> install() {
    if (!filter_) return fail(Code::internal, "this kernel lacks seccomp filters");
    if (outcome_ == 0) outcome_ = ::seccomp_load(filter_.get());
    if (outcome_ != 0) return os_error(-outcome_, "install the seccomp filter");
    return {};
  }

 private:
  void allow_if(int call, const scmp_arg_cmp& condition) { add(call, &condition); }
  void add(int call, const scmp_arg_cmp* condition) {
    if (!filter_ || outcome_ != 0) return;
    outcome_ = ::seccomp_rule_add_array(filter_.get(), SCMP_ACT_ALLOW, call, condition ? 1 : 0, condition);
  }

  std::unique_ptr<void, decltype(&::seccomp_release)> filter_;
  int outcome_ = 0;
};

}  // namespace envd
