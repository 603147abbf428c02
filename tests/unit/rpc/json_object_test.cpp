#include "rpc/json_object.hpp"

#include <catch2/catch.hpp>

namespace envd {
namespace {

struct Rule {
  std::int64_t port = 0;

  void describe(Fields& f) { f.required("port", port).closed_unless_empty().validated(*this); }
  void validate(JsonObject& source) const {
    if (port > 9) source.reject("port", "is over 9");
  }
};

struct Rules {
  std::optional<std::vector<Rule>> rules;

  void describe(Fields& f) { f.add("rules", rules); }
};

std::string error_in(std::string_view text) {
  const Result<> read = from_plain_json(text, Rules());
  return read ? "" : read.error().message;
}

}  // namespace

TEST_CASE("an error in a nested message gives the field's whole path") {
  CHECK(error_in(R"({"rules":[{"port":1},{"port":10}]})") == "rules[1].port is over 9");
  CHECK(error_in(R"({"rules":[{}]})") == "rules[0].port is required");
  CHECK(error_in(R"({"rules":[{"port":"1"}]})") == "rules[0].port must be a whole number");
  CHECK(error_in(R"({"rules":[{"port":1,"Port":2}]})") == "rules[0].Port is an unknown field; there are port");
  CHECK(error_in(R"({"rules":[{"port":1,"unset":null}],"other":1})").empty());
}

TEST_CASE("a list of messages takes only objects") {
  std::vector<Rule> rules;
  for (const std::string_view text : {"[1]", "[[1]]", "[null]", "{}"}) CHECK_FALSE(from_plain_json(text, rules));
}

TEST_CASE("an optional list that is empty differs from one that is absent") {
  for (const std::string_view text : {"{}", R"({"rules":[]})", R"({"rules":[{"port":1}]})"}) {
    Rules rules;
    REQUIRE(from_plain_json(text, rules));
    CHECK(to_plain_json(rules) == text);
  }
}

}  // namespace envd
