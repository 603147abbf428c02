#include "bridge/egress/worker/body.hpp"

#include <algorithm>
#include <vector>

#include <nlohmann/json.hpp>

#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/http/url.hpp"

namespace envd::egress {
namespace {

constexpr std::size_t deepest_nesting = 256;

// A JSON tree that preserves its input. nlohmann::json would round long numbers, and sort or merge members.
struct Node {
  enum class Kind { scalar, object, array };

  Kind kind = Kind::scalar;
  std::string key;   // in its parent, if that is an object
  std::string text;  // of a scalar, as JSON
  std::vector<Node> children;
};

class TreeBuilder final : public nlohmann::json::json_sax_t {
 public:
  bool null() override { return scalar("null"); }
  bool boolean(bool value) override { return scalar(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return scalar(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return scalar(std::to_string(value)); }
  bool number_float(number_float_t, const string_t& digits) override { return scalar(digits); }
  bool binary(binary_t&) override { return false; }
  bool string(string_t& value) override { return scalar(json_quote(value)); }
  bool key(string_t& name) override {
    key_ = std::move(name);
    return true;
  }
  bool start_object(std::size_t) override { return open(Node::Kind::object); }
  bool start_array(std::size_t) override { return open(Node::Kind::array); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(std::size_t position, const std::string&, const nlohmann::json::exception& error) override {
    const bool is_cut_character = contains(error.what(), "invalid string: surrogate");
    problem = fmt::format("{} at byte {}", is_cut_character ? "has half of a surrogate pair" : "is not JSON", position);
    return false;
  }

  Node& root() { return open_.front().children.front(); }
  std::string problem = fmt::format("is nested over {} deep", deepest_nesting);

 private:
  bool scalar(std::string text) {
    open_.back().children.push_back({.key = std::exchange(key_, {}), .text = std::move(text)});
    return true;
  }
  bool open(Node::Kind kind) {
    open_.push_back({.kind = kind, .key = std::exchange(key_, {})});
    return open_.size() <= deepest_nesting + 1;
  }
  bool close() {
    Node done = std::move(open_.back());
    open_.pop_back();
    open_.back().children.push_back(std::move(done));
    return true;
  }

  std::vector<Node> open_{1};
  std::string key_;
};

Result<Node> parse_tree(std::string_view text) {
  TreeBuilder builder;
  // The parser would take a NUL for the end.
  if (text.find('\0') != std::string_view::npos) return fail(Code::invalid_argument, "the body has a NUL byte");
  if (!nlohmann::json::sax_parse(text, &builder)) return fail(Code::invalid_argument, "the body {}", builder.problem);
  return std::move(builder.root());
}

void write_tree(JsonWriter& json, const Node& node) {
  const bool is_object = node.kind == Node::Kind::object;
  if (node.kind == Node::Kind::scalar) {
    json.raw(node.text);
    return;
  }
  is_object ? json.begin_object() : json.begin_array();
  for (const Node& child : node.children) write_tree(is_object ? json.key(child.key) : json, child);
  is_object ? json.end_object() : json.end_array();
}

std::string unescape(std::string_view token) {
  std::string key;
  for (std::size_t i = 0; i < token.size(); ++i) {
    const bool is_escape = token[i] == '~' && i + 1 < token.size();
    key.push_back(is_escape && token[++i] == '1' ? '/' : token[i - (is_escape ? 1 : 0)]);
  }
  return key;
}

// Returns null if the child is missing and cannot be added. Duplicate keys are dropped except for the last, so that the
// server cannot read a different one.
Node* child_of(Node& parent, const std::string& key, bool may_add) {
  std::vector<Node>& children = parent.children;
  if (may_add && parent.text == "null") parent = {.kind = Node::Kind::object, .key = std::move(parent.key)};
  if (parent.kind == Node::Kind::scalar) return nullptr;
  std::size_t place = children.size();
  if (parent.kind == Node::Kind::object) {
    auto copies = std::ranges::count(children, key, &Node::key);
    std::erase_if(children, [&](const Node& child) { return child.key == key && --copies > 0; });
    place = std::ranges::find(children, key, &Node::key) - children.begin();
  } else if (key != "-") {
    place = parse_integer<std::size_t>(key).value_or(SIZE_MAX);
  }
  if (may_add && place == children.size()) children.push_back({.key = key, .text = "null"});
  return place < children.size() ? &children[place] : nullptr;
}

}  // namespace

Result<std::string> set_json_members(std::string_view body, std::span<const Setting> settings) {
  TRY_LET(root, parse_tree(body));
  for (const Setting& setting : settings) {
    const bool is_conditional = !setting.only_if.empty();
    Node* node = &root;
    for (const std::string_view token : split(std::string_view(setting.name).substr(1), '/')) {
      if (node) node = child_of(*node, unescape(token), !is_conditional);
    }
    if (is_conditional && (!node || node->text != setting.only_if)) continue;
    if (!node) return fail(Code::invalid_argument, "the body has no place for {}", excerpt(setting.name));
    TRY_LET(value, parse_tree(setting.value));
    value.key = std::move(node->key);
    *node = std::move(value);
  }
  std::string text;
  JsonWriter json(text);
  write_tree(json, root);
  return text;
}

Result<std::string> set_form_fields(std::string_view body, std::span<const Setting> settings) {
  std::vector<std::string> fields;
  std::vector<bool> applies;
  for (const Setting& setting : settings) applies.push_back(setting.only_if.empty());
  for (const std::string_view field : split(body, '&')) {
    const Result<http::Query> decoded = http::Query::parse(field);
    if (!decoded) return fail(Code::invalid_argument, "the body is not a form: it has a bad % escape");
    if (decoded->begin() == decoded->end()) continue;
    const auto& [name, value] = *decoded->begin();
    const auto setting = std::ranges::find(settings, name, &Setting::name);
    if (setting != settings.end() && (setting->only_if.empty() || setting->only_if == value)) {
      applies[setting - settings.begin()] = true;
    } else {
      fields.emplace_back(field);
    }
  }
  for (std::size_t i = 0; i < settings.size(); ++i) {
    if (applies[i]) fields.push_back(http::Query().add(settings[i].name, settings[i].value).to_string());
  }
  return join(fields, "&");
}

}  // namespace envd::egress
