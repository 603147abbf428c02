#include "guest/trust.hpp"

#include "base/text.hpp"
#include "guest/files.hpp"

namespace envd::guest {
namespace {

constexpr const char* bundle_file = "/etc/ssl/certs/ca-certificates.crt";
constexpr const char* installed_file = "/usr/local/share/ca-certificates/e2b-ca.crt";

}  // namespace

Result<std::string> clean_pem(std::string_view text) {
  std::string pem;
  for (const std::string_view line : lines(text)) pem.append(line).push_back('\n');
  if (!contains(pem, "-----BEGIN CERTIFICATE-----\n") || !contains(pem, "\n-----END CERTIFICATE-----\n")) {
    return fail(Code::invalid_argument, "it holds no PEM certificate");
  }
  if (contains(pem, "PRIVATE KEY-----")) return fail(Code::invalid_argument, "it holds a private key");
  return pem;
}

std::string with_certificates(std::string bundle, std::string_view previous, std::string_view added) {
  if (!bundle.empty() && !bundle.ends_with('\n')) bundle.push_back('\n');
  if (!previous.empty() && previous != added) {
    if (const std::size_t at = bundle.rfind(previous); at != std::string::npos) bundle.erase(at, previous.size());
  }
  if (!contains(bundle, added)) bundle.append(added);
  return bundle;
}

Result<> install_certificates(const std::string& pem) {
  TRY_LET(bundle, read_if_present(bundle_file));
  TRY_LET(installed, read_if_present(installed_file));
  const auto previous = clean_pem(installed);
  TRY(put_file(bundle_file, with_certificates(std::move(bundle), previous ? *previous : "", pem)));
  return put_file(installed_file, pem);
}

}  // namespace envd::guest
