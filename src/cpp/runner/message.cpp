#include "runner/message.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Numbers and tensors cross the wire as little-endian memory."
#endif

namespace ortbench {
namespace {

[[noreturn]] void throw_malformed_field(std::string_view key, const char* problem) {
  throw std::invalid_argument("malformed request: field '" + std::string(key) + "' " + problem);
}

std::string_view take(std::string_view& rest, std::uint64_t size) {
  if (size > rest.size()) throw std::invalid_argument("malformed request: it is cut short");
  const std::string_view head = rest.substr(0, static_cast<std::size_t>(size));
  rest.remove_prefix(head.size());
  return head;
}

template <class Number>
Number as_number(std::string_view key, std::string_view bytes) {
  Number number{};
  if (bytes.size() != sizeof number) throw_malformed_field(key, "is not a number");
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

template <class Number>
std::string_view as_bytes(const Number* numbers, std::size_t count) {
  return {reinterpret_cast<const char*>(numbers), count * sizeof(Number)};
}

}  // namespace

Reader::Reader(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view key = take(bytes, as_number<std::uint8_t>("", take(bytes, 1)));
    fields_.emplace_back(key, take(bytes, as_number<std::uint64_t>(key, take(bytes, 8))));
  }
}

bool Reader::has(std::string_view key) const {
  return std::any_of(fields_.begin(), fields_.end(),
                     [key](const auto& field) { return field.first == key; });
}

std::string_view Reader::bytes(std::string_view key) const {
  for (const auto& [name, value] : fields_) {
    if (name == key) return value;
  }
  throw_malformed_field(key, "is missing");
}

std::int64_t Reader::integer(std::string_view key) const {
  return as_number<std::int64_t>(key, bytes(key));
}

std::int64_t Reader::integer(std::string_view key, std::int64_t least,
                             std::int64_t greatest) const {
  const std::int64_t value = integer(key);
  if (value < least || value > greatest) throw_malformed_field(key, "is out of range");
  return value;
}

double Reader::real(std::string_view key) const { return as_number<double>(key, bytes(key)); }

std::vector<std::int64_t> Reader::integers(std::string_view key) const {
  std::string_view rest = bytes(key);
  std::vector<std::int64_t> values;
  while (!rest.empty()) values.push_back(as_number<std::int64_t>(key, take(rest, 8)));
  return values;
}

std::vector<std::string_view> Reader::all(std::string_view key) const {
  std::vector<std::string_view> found;
  for (const auto& [name, value] : fields_) {
    if (name == key) found.push_back(value);
  }
  return found;
}

std::vector<std::string> Reader::texts(std::string_view key) const {
  const std::vector<std::string_view> found = all(key);
  return {found.begin(), found.end()};
}

std::vector<Reader> Reader::messages(std::string_view key) const {
  const std::vector<std::string_view> found = all(key);
  return {found.begin(), found.end()};
}

Writer& Writer::bytes(std::string_view key, std::string_view value) {
  const std::uint64_t size = value.size();
  buffer_.push_back(static_cast<char>(key.size()));
  buffer_.append(key).append(as_bytes(&size, 1)).append(value);
  return *this;
}

Writer& Writer::integers(std::string_view key, const std::int64_t* values, std::size_t count) {
  return bytes(key, as_bytes(values, count));
}

Writer& Writer::real(std::string_view key, double value) { return bytes(key, as_bytes(&value, 1)); }

}  // namespace ortbench
