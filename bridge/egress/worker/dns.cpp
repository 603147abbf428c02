#include "bridge/egress/worker/dns.hpp"

#include <ares.h>
#include <arpa/nameser.h>

#include "bridge/egress/worker/big_endian.hpp"

namespace envd::egress {
namespace {

constexpr unsigned response_flag = 0x8000;
constexpr unsigned opcode_mask = 0x7800;
constexpr unsigned truncated_flag = 0x0200;
constexpr unsigned recursion_desired = 0x0100;
constexpr unsigned recursion_available = 0x0080;
constexpr unsigned pointer_to_question = 0xC000 | NS_HFIXEDSZ;

struct ParsedQuestion {
  Question question;
  std::string_view bytes;
};

unsigned flags_of(std::string_view message) { return BigEndianReader(message.substr(2)).number(2); }

std::optional<ParsedQuestion> parse(std::string_view query) {
  if (query.size() <= NS_HFIXEDSZ || (flags_of(query) & (response_flag | opcode_mask)) != 0) return std::nullopt;
  if (BigEndianReader(query.substr(4)).number(2) != 1) return std::nullopt;
  const auto* bytes = reinterpret_cast<const unsigned char*>(query.data());
  char* name = nullptr;
  long size = 0;
  if (ares_expand_name(bytes + NS_HFIXEDSZ, bytes, static_cast<int>(query.size()), &name, &size) != ARES_SUCCESS) {
    return std::nullopt;
  }
  ParsedQuestion parsed{{name}, query.substr(NS_HFIXEDSZ, size + NS_QFIXEDSZ)};
  ares_free_string(name);
  BigEndianReader rest(query.substr(NS_HFIXEDSZ + size));
  parsed.question.type = rest.number(2);
  if (rest.number(2) != ns_c_in) return std::nullopt;
  return parsed;
}

std::string make_header(std::string_view query, unsigned flags, std::size_t questions, std::size_t answers) {
  std::string header(query.substr(0, 2));
  append_big_endian(header, flags | response_flag | recursion_available | (flags_of(query) & recursion_desired), 2);
  append_big_endian(header, questions, 2);
  append_big_endian(header, answers, 2);
  return header.append(4, '\0');
}

}  // namespace

std::optional<Question> read_question(std::string_view query) {
  std::optional<ParsedQuestion> parsed = parse(query);
  if (!parsed) return std::nullopt;
  return std::move(parsed->question);
}

std::string make_answer(std::string_view query, const Resolution& resolution, std::size_t limit) {
  if (query.size() < NS_HFIXEDSZ || (flags_of(query) & response_flag) != 0) return "";
  const std::optional<ParsedQuestion> parsed = parse(query);
  if (!parsed) return make_header(query, ns_r_formerr, 0, 0);

  std::string answer = resolution.message;
  if (answer.size() >= NS_HFIXEDSZ + parsed->bytes.size()) {
    // Clients check that the id and the question are theirs, letter case included.
    answer.replace(0, 2, query.substr(0, 2)).replace(NS_HFIXEDSZ, parsed->bytes.size(), parsed->bytes);
  } else {
    answer = make_header(query, resolution.code, 1, resolution.addresses.size()).append(parsed->bytes);
    for (const std::uint32_t address : resolution.addresses) {
      for (const unsigned field : {pointer_to_question, unsigned{ns_t_a}, unsigned{ns_c_in}}) {
        append_big_endian(answer, field, 2);
      }
      append_big_endian(answer, resolution.ttl, 4);
      append_big_endian(answer, NS_INADDRSZ, 2);
      append_big_endian(answer, address, NS_INADDRSZ);
    }
  }
  if (answer.size() > limit) return make_header(query, truncated_flag, 1, 0).append(parsed->bytes);
  return answer;
}

}  // namespace envd::egress
