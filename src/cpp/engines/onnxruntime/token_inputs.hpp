// The decoder inputs that are derived from the current position in the sequence.
#pragma once

#include <string>
#include <vector>

#include "engines/onnxruntime/runtime.hpp"

namespace ortbench {

// The tokens that one call takes.
struct Window {
  const std::vector<std::vector<std::int64_t>>* sequences = nullptr;  // one for each batch item
  std::int64_t past = 0;  // the number of earlier tokens
  std::int64_t count = 0;
};

struct TokenInput {
  enum class Role : std::uint8_t { kIds, kOnes, kZeros, kPositions, kPast, kTotal, kLastPosition };
  // Placeholders in `shape`: kCount is the number of new tokens, and kTotal also includes the past
  // tokens.
  static constexpr std::int64_t kCount = -1;
  static constexpr std::int64_t kTotal = -2;

  static Role role_named(const std::string& name);
  [[nodiscard]] ort::Handle<OrtValue> make(const Window& window) const;

  Role role = Role::kIds;
  ElementType type = ElementType::kInt64;
  std::vector<std::int64_t> shape;
  std::size_t slot = 0;
};

}  // namespace ortbench
