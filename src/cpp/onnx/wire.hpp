// Protobuf's wire format. Every read is checked against the end of its input.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace ortbench::onnx {

struct Malformed : std::invalid_argument {
  Malformed() : std::invalid_argument("the bytes are not a valid message") {}
};

// Thrown when a field extends past the end of the message or file that contains it.
struct Truncated : Malformed {};

constexpr int kDeepestNesting = 100;  // protobuf's own limit

enum class WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// An Input must have a method byte() that returns the next byte, or throws Truncated at the end.
template <class Input>
std::uint64_t read_varint(Input& input) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const std::uint64_t byte = input.byte();
    value |= (byte & 0x7FU) << shift;
    if (byte < 0x80) return value;
  }
  throw Malformed();
}

// The start of a field: its tag, and its varint value or its payload's length.
struct Header {
  std::uint64_t number = 0;
  WireType type = WireType::kVarint;
  std::uint64_t integer = 0;  // the value of a varint field
  std::uint64_t length = 0;   // the size of the payload, which has not been read yet
};

template <class Input>
Header read_header(Input& input) {
  const std::uint64_t tag = read_varint(input);
  const std::uint64_t number = tag / 8;
  const auto type = static_cast<WireType>(tag % 8);
  if (number == 0) throw Malformed();
  switch (type) {
    case WireType::kVarint: return {number, type, read_varint(input), 0};
    case WireType::kFixed64: return {number, type, 0, 8};
    case WireType::kDelimited: return {number, type, 0, read_varint(input)};
    case WireType::kFixed32: return {number, type, 0, 4};
  }
  throw Malformed();
}

// A non-owning view of a message in memory. An absent field reads as empty.
class Message {
 public:
  explicit Message(std::string_view bytes = {}) : bytes_(bytes) {}

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

  // Calls visit(header, content) for each field.
  template <class Visit>
  void for_each(Visit visit) const {
    Cursor cursor{bytes_};
    while (!cursor.rest.empty()) {
      const Header header = read_header(cursor);
      if (header.length > cursor.rest.size()) throw Truncated();
      const auto length = static_cast<std::size_t>(header.length);
      visit(header, Message(cursor.rest.substr(0, length)));
      cursor.rest.remove_prefix(length);
    }
  }

  [[nodiscard]] std::vector<Message> repeated(std::uint64_t number) const {
    std::vector<Message> found;
    for_each([&](const Header& header, Message content) {
      if (header.number == number && header.type == WireType::kDelimited) found.push_back(content);
    });
    return found;
  }

  [[nodiscard]] std::optional<Message> find(std::uint64_t number) const {
    const std::vector<Message> found = repeated(number);
    if (found.empty()) return std::nullopt;
    return found.back();
  }

  [[nodiscard]] Message child(std::uint64_t number) const {
    return find(number).value_or(Message());
  }

  [[nodiscard]] std::string_view text(std::uint64_t number) const { return child(number).bytes(); }

  [[nodiscard]] std::optional<std::int64_t> integer(std::uint64_t number) const {
    std::optional<std::int64_t> found;
    for_each([&](const Header& header, Message /*content*/) {
      if (header.number == number && header.type == WireType::kVarint) {
        found = static_cast<std::int64_t>(header.integer);
      }
    });
    return found;
  }

 private:
  struct Cursor {
    std::string_view rest;

    std::uint8_t byte() {
      if (rest.empty()) throw Truncated();
      const auto first = static_cast<std::uint8_t>(rest.front());
      rest.remove_prefix(1);
      return first;
    }
  };

  std::string_view bytes_;
};

}  // namespace ortbench::onnx
