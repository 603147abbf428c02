#include "base/fields.hpp"

namespace envd {

Fields& Fields::push(std::uint32_t number, std::string_view name, void* member, const FieldType& type) {
  fields_.at(size_++) = {number, false, Field::Presence::usual, name, member, &type};
  return *this;
}

Fields& Fields::mark(Field::Presence presence) {
  fields_.at(size_ - 1).presence = presence;
  return *this;
}

Fields& Fields::oneof() {
  for (Field& field : std::span(fields_).first(size_)) field.in_oneof = true;
  return *this;
}

void Fields::validate(JsonObject& source) const {
  for (const Validator& validator : std::span(validators_).first(validator_count_))
    validator.run(validator.message, source);
}

}  // namespace envd
