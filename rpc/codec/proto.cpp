#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/utf8.hpp"
#include "rpc/codec/codec.hpp"

namespace envd {
namespace {

using Kind = FieldType::Kind;
using protozero::pbf_wire_type;

// On the wire, these two are messages like any other.
struct TimestampMessage {
  Timestamp time;
  void describe(Fields& f) { f.add(1, "seconds", time.seconds).add(2, "nanos", time.nanos); }
};

struct MapEntry {
  std::string key;
  std::string value;
  void describe(Fields& f) { f.add(1, "key", key).add(2, "value", value); }
};

// protozero's own nesting would drop an empty message, and a keepalive is one.
void write_nested(std::string& out, std::uint32_t number, MessageRef message, const Style& style) {
  constexpr std::size_t length_size = 3;  // exact for 16 KiB to 2 MiB, so output of that size is not moved
  protozero::add_varint_to_buffer(&out, number << 3 | static_cast<std::uint32_t>(pbf_wire_type::length_delimited));
  const std::size_t start = out.append(length_size, '\0').size();
  encode_proto(message, out, style);
  std::string length;
  protozero::add_varint_to_buffer(&length, out.size() - start);
  out.replace(start - length_size, length_size, length);
}

void write_value(std::string& out, const Field& field, void* value, const Style& style) {
  protozero::pbf_writer writer(out);
  const Kind kind = field.type->kind;
  switch (kind) {
    case Kind::real: writer.add_double(field.number, *static_cast<double*>(value)); break;
    case Kind::bytes:
      writer.reserve(static_cast<std::string*>(value)->size() + 64);  // avoids a reallocation for later fields
      writer.add_bytes(field.number, *static_cast<std::string*>(value));
      break;
    case Kind::string: writer.add_string(field.number, to_valid_utf8(*static_cast<std::string*>(value))); break;
    case Kind::message: write_nested(out, field.number, MessageRef(value, *field.type), style); break;
    case Kind::timestamp: write_nested(out, field.number, TimestampMessage{*static_cast<Timestamp*>(value)}, {}); break;
    case Kind::map:
      for (const auto& [key, text] : *static_cast<StringMap*>(value)) {
        write_nested(out, field.number, MapEntry{key, text}, {});
      }
      break;
    case Kind::sint32: writer.add_sint64(field.number, detail::load_integer(kind, value)); break;
    default: writer.add_int64(field.number, detail::load_integer(kind, value));
  }
}

pbf_wire_type wire_type_of(Kind kind) {
  switch (kind) {
    case Kind::real: return pbf_wire_type::fixed64;
    case Kind::string:
    case Kind::bytes:
    case Kind::timestamp:
    case Kind::map:
    case Kind::message: return pbf_wire_type::length_delimited;
    default: return pbf_wire_type::varint;
  }
}

Result<> read_message(std::string_view bytes, MessageRef message);

Result<> read_delimited(std::string_view bytes, const Field& field) {
  void* value = field.place();
  if (field.type->kind == Kind::message) return read_message(bytes, MessageRef(value, *field.type));
  if (field.type->kind == Kind::timestamp) {
    TimestampMessage read;
    TRY(read_message(bytes, read));
    *static_cast<Timestamp*>(value) = read.time;
  } else if (field.type->kind == Kind::map) {
    auto& map = *static_cast<StringMap*>(value);
    MapEntry entry;
    TRY(detail::check_element_count(field, map.size()));
    TRY(read_message(bytes, entry));
    map[std::move(entry.key)] = std::move(entry.value);
  } else if (field.type->kind == Kind::bytes || is_utf8(bytes)) {
    *static_cast<std::string*>(value) = bytes;
  } else {
    return fail(Code::invalid_argument, "invalid protobuf: '{}' is not UTF-8", field.name);
  }
  return {};
}

Result<> read_value(protozero::pbf_reader& reader, const Field& field) {
  TRY(detail::check_element_count(field, field.count()));
  const Kind kind = field.type->kind;
  if (reader.wire_type() == pbf_wire_type::length_delimited) {
    const protozero::data_view view = reader.get_view();
    return read_delimited({view.data(), view.size()}, field);
  }
  if (kind == Kind::real) {
    *static_cast<double*>(field.place()) = reader.get_double();
  } else {
    detail::store_integer(kind, field.place(), kind == Kind::sint32 ? reader.get_sint32() : reader.get_int64());
  }
  return {};
}

// No message contains itself, so the descriptions bound the depth.
Result<> read_message(std::string_view bytes, MessageRef message) {
  const Fields fields = message.fields();
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    const Field* known = nullptr;
    for (const Field& field : fields) {
      if (field.number == reader.tag() && wire_type_of(field.type->kind) == reader.wire_type()) known = &field;
    }
    if (!known) {
      reader.skip();
      continue;
    }
    for (const Field& other : fields) {
      if (known->excludes(other)) other.type->reset(other.member);
    }
    TRY(read_value(reader, *known));
  }
  return {};
}

}  // namespace

void encode_proto(MessageRef message, std::string& out, const Style& style) {
  const Fields fields = message.fields();
  for (const Field& field : fields) {
    const std::size_t count = detail::values_to_write(fields, field, style);
    for (std::size_t i = 0; i < count; ++i) write_value(out, field, field.at(i), style);
  }
}

Result<> decode_proto(std::string_view bytes, MessageRef message) {
  try {
    return read_message(bytes, message);
  } catch (const protozero::exception& exception) {
    return fail(Code::invalid_argument, "invalid protobuf: {}", exception.what());
  }
}

}  // namespace envd
