#include "guest/trust.hpp"

#include <sys/stat.h>

#include "base/text.hpp"
#include "guest/files.hpp"

namespace envd::guest {
namespace {

constexpr const char* bundle_file = "/etc/ssl/certs/ca-certificates.crt";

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

bool has_roots() {
  struct stat bundle{};
  return ::stat(bundle_file, &bundle) == 0 && bundle.st_size > 0;
}

Result<> install_certificates(const std::string& pem, std::string_view name, std::string_view roots) {
  const std::string installed_file = fmt::format("/usr/local/share/ca-certificates/{}.crt", name);
  TRY_LET(bundle, read_if_present(bundle_file));
  if (bundle.empty()) bundle = roots;
  TRY_LET(installed, read_if_present(installed_file));
  const auto previous = clean_pem(installed);
  TRY(put_file(bundle_file, with_certificates(std::move(bundle), previous ? *previous : "", pem)));
  return put_file(installed_file, pem);
}

std::map<std::string, std::string> trust_variables() {
  std::map<std::string, std::string> variables;
  for (const char* name :
       {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "NPM_CONFIG_CAFILE",
        "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"}) {
    variables.emplace(name, bundle_file);
  }
  return variables;
}

}  // namespace envd::guest
