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

// Returns the user and system CPU time of all of the process's threads.
std::int64_t process_cpu_ns();
std::int64_t thread_count();
std::int64_t process_id();

void sleep_ns(std::int64_t ns);
// Returns how much longer than requested a sleep may last.
std::int64_t sleep_overshoot_ns();

// Maps each logical core to the number of its physical core. Returns an empty list except on
// Windows; Linux publishes this mapping in files.
std::vector<std::int64_t> physical_core_numbers();

// Sets the CPU affinity of the calling thread, and of the threads that it starts later.
void pin_to_cores(const std::vector<std::int64_t>& cores);

// Keeps the calling thread off the given cores for this object's lifetime, provided that the thread
// may run on other cores. It has an effect only on Linux.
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
// Loads a shared library and never unloads it, because ONNX Runtime does not survive being
// unloaded.
void* load_library(const std::string& path);
void* find_symbol(void* library, const char* name);
void set_environment(const char* name, const char* value);

// Makes this process exit when its parent does, even in the middle of a run. The process also
// ignores Ctrl-C, which the parent handles.
void follow_parent();

// Takes over standard input and output as a private binary channel. Anything that a library prints
// afterwards goes to standard error, so it cannot corrupt a reply.
class Channel {
 public:
  Channel();
  // Both return false once the other end has closed.
  [[nodiscard]] bool read(char* into, std::size_t size) const;
  [[nodiscard]] bool write(const char* from, std::size_t size) const;
  [[nodiscard]] int input() const { return input_; }

 private:
  int input_;
  int output_;
};

}  // namespace ortbench::platform
