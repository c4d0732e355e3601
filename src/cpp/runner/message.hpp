// The worker protocol's wire format; docs/architecture.md describes it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ortbench {

// A view of a received message; the bytes must outlive it. The accessors throw if a field is
// missing or malformed.
class Reader {
 public:
  explicit Reader(std::string_view bytes);

  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] std::string_view bytes(std::string_view key) const;
  [[nodiscard]] std::string text(std::string_view key) const { return std::string(bytes(key)); }
  [[nodiscard]] std::int64_t integer(std::string_view key) const;
  [[nodiscard]] std::int64_t integer(std::string_view key, std::int64_t least,
                                     std::int64_t greatest) const;
  [[nodiscard]] bool flag(std::string_view key) const { return integer(key, 0, 1) == 1; }
  [[nodiscard]] bool has_flag(std::string_view key) const { return has(key) && flag(key); }
  [[nodiscard]] double real(std::string_view key) const;
  [[nodiscard]] std::vector<std::int64_t> integers(std::string_view key) const;
  // These three return every field with the given key, in order. The result may be empty.
  [[nodiscard]] std::vector<std::string_view> all(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
  [[nodiscard]] std::vector<Reader> messages(std::string_view key) const;

 private:
  std::vector<std::pair<std::string_view, std::string_view>> fields_;
};

class Writer {
 public:
  Writer& bytes(std::string_view key, std::string_view value);
  Writer& integer(std::string_view key, std::int64_t value) { return integers(key, &value, 1); }
  Writer& integers(std::string_view key, const std::int64_t* values, std::size_t count);
  Writer& real(std::string_view key, double value);
  Writer& message(std::string_view key, const Writer& value) { return bytes(key, value.buffer_); }

  [[nodiscard]] const std::string& buffer() const { return buffer_; }

 private:
  std::string buffer_;
};

}  // namespace ortbench
