#include "bridge/egress/ruling.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "bridge/egress/policy/placeholders.hpp"

namespace envd::egress {
namespace {

// Shorter secrets are not redacted, since they would match response headers by chance.
constexpr std::size_t shortest_scrubbed = 8;
constexpr std::size_t max_bytes = 48 << 10;

using Encoder = Result<std::string>(std::string_view secret);

Result<std::string> for_header(std::string_view secret) {
  secret = trim(secret);
  if (std::ranges::none_of(secret, [](unsigned char c) { return c < ' ' && c != '\t'; })) return std::string(secret);
  return fail(Code::invalid_argument, "a secret has a control character, which no header can carry");
}

// Escapes without adding quotes, since the placeholder is already inside a JSON string.
Result<std::string> for_json(std::string_view secret) {
  const std::string quoted = json_quote(secret);
  return quoted.substr(1, quoted.size() - 2);
}

Result<std::string> for_form(std::string_view secret) { return std::string(secret); }

class RulingMaker {
 public:
  RulingMaker(const Secrets& secrets, const std::string& team) : secrets_(secrets), team_(team) {}

  Result<Ruling> make(const Transform& transform) {
    TRY(add(ruling_.headers, transform.headers, for_header));
    TRY(add(ruling_.json, transform.json, for_json));
    TRY(add(ruling_.form, transform.form, for_form));
    for (const std::string& secret : transform.secrets) scrub(secret);
    return std::move(ruling_);
  }

 private:
  Result<> add(std::vector<Setting>& settings, const StringMap& values, Encoder* encode) {
    const auto look_up = [&](const std::string& reference) -> Result<std::string> {
      const std::string* value = secrets_.value_of(reference, team_);
      // The guest sees this error, so omit a randomized reference: it would let the guest use the secret.
      if (!value)
        return fail(Code::not_found, "there is no secret {}",
                    is_randomized(reference) ? "with that placeholder" : reference);
      scrub(*value);
      TRY(count(*value));
      return encode(*value);
    };
    for (const auto& [name, text] : values) {
      TRY_LET(value, fill_placeholders(text, look_up));
      TRY(count(text));
      if (value == text) scrub_literal(text);
      settings.push_back({name, std::move(value), has_randomized_placeholder(text) ? text : ""});
    }
    return {};
  }

  Result<> count(std::string_view text) {
    bytes_ += text.size();
    if (bytes_ > max_bytes) return fail(Code::invalid_argument, "the rule's values are over {} bytes", max_bytes);
    return {};
  }

  // Marks the x in "Bearer x" or in the JSON string "x" for redaction, since a server may echo x alone.
  void scrub_literal(std::string_view text) {
    if (text.size() >= 2 && text.starts_with('"')) text = text.substr(1, text.size() - 2);
    const std::string_view credential = cut(text, ' ').second;
    scrub(credential.size() >= shortest_scrubbed ? credential : text);
  }

  void scrub(std::string_view secret) {
    if (trim(secret).size() >= shortest_scrubbed) ruling_.secrets.emplace_back(trim(secret));
  }

  const Secrets& secrets_;
  const std::string& team_;
  Ruling ruling_;
  std::size_t bytes_ = 0;
};

}  // namespace

Result<Ruling> make_ruling(const Transform& transform, const Secrets& secrets, const std::string& team) {
  return RulingMaker(secrets, team).make(transform);
}

}  // namespace envd::egress
