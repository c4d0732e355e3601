// Everything that differs between Linux, macOS and Windows.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ortbench::platform {

#ifdef _WIN32
using PathChar = wchar_t;
constexpr const char* kCudaDriver = "nvcuda.dll";
constexpr const char* kNvml = "nvml.dll";
#else
using PathChar = char;
constexpr const char* kCudaDriver = "libcuda.so.1";
constexpr const char* kNvml = "libnvidia-ml.so.1";
#endif

inline std::int64_t now_ns() {
  const auto since_epoch = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(since_epoch).count();
}

// User and system time of all threads.
std::int64_t process_cpu_ns();
std::int64_t peak_memory_bytes();
std::int64_t thread_count();
std::int64_t process_id();

void sleep_ns(std::int64_t ns);
// A sleep may last this much longer than was asked for.
std::int64_t sleep_overshoot_ns();

// For each logical core, the number of its physical one. Only on Windows; Linux has files for it.
std::vector<std::int64_t> physical_core_numbers();

// Confines the calling thread, and the threads that it starts later.
void pin_to_cores(const std::vector<std::int64_t>& cores);

// While it lives, the calling thread stays off these cores, if it has others. Only on Linux.
class AwayFromCores {
 public:
  explicit AwayFromCores(const std::vector<std::int64_t>& cores);
  AwayFromCores(const AwayFromCores&) = delete;
  AwayFromCores& operator=(const AwayFromCores&) = delete;
  ~AwayFromCores();

 private:
  std::vector<std::int64_t> earlier_;
};

// `path` holds the file system's own bytes, or UTF-8 on Windows.
std::basic_string<PathChar> native_path(const std::string& path);
// The library stays loaded: ONNX Runtime does not survive being unloaded.
void* load_library(const std::string& path);
void* find_symbol(void* library, const char* name);
void set_environment(const char* name, const char* value);

// Ends this process when its parent ends, even in the middle of a run, and leaves Ctrl-C
// to the parent.
void follow_parent();

// Standard input and output as a private binary channel. Whatever a library prints
// afterwards goes to standard error, so it cannot corrupt a reply.
class Channel {
 public:
  Channel();
  // Both return false once the other end has gone.
  [[nodiscard]] bool read(char* into, std::size_t size) const;
  [[nodiscard]] bool write(const char* from, std::size_t size) const;
  [[nodiscard]] int input() const { return input_; }

 private:
  int input_;
  int output_;
};

}  // namespace ortbench::platform
