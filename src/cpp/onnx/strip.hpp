// Copies an ONNX model without its weights, which are skipped and never read.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace ortbench::onnx {

// Returns at most `count` bytes of the file, starting at `offset`. The result is empty at end of
// file.
using ReadAt = std::function<std::string(std::uint64_t offset, std::size_t count)>;

// Tensors of at most `kept_bytes` keep their data. Throws Malformed or Truncated.
std::string strip_weights(const ReadAt& read_at, std::uint64_t file_size, std::uint64_t kept_bytes);

}  // namespace ortbench::onnx
