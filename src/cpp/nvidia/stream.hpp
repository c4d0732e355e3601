// A CUDA stream of our own, on which copies and the model's work are timed by events.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "nvidia/api.hpp"

namespace ortbench::nvidia {

// Each of these throws where there is no driver.
int driver_version();                              // the newest CUDA that it runs, such as 13000
std::vector<std::int64_t> compute_capabilities();  // of each device, such as 86
std::string bus_id_of(int device);

// What it makes lasts as long as the process, since sessions and captured graphs refer to it.
class Stream {
 public:
  enum Mark : std::uint8_t { kStart, kUploaded, kComputed, kDownloaded };

  explicit Stream(int device);

  [[nodiscard]] void* handle() const { return stream_; }
  void upload(void* device, const void* host, std::size_t bytes) const;
  void download(void* host, const void* device, std::size_t bytes) const;
  void mark(Mark mark) const;
  void wait() const;
  // Both marks must have been waited for.
  [[nodiscard]] std::int64_t ns_between(Mark earlier, Mark later) const;
  // Writes over the whole L2 cache, and waits for that.
  void flush_l2();

 private:
  int device_ = 0;
  CUstream_st* stream_ = nullptr;
  std::array<CUevent_st*, kDownloaded + 1> events_{};
  Address flushed_ = 0;
  int l2_bytes_ = 0;
};

}  // namespace ortbench::nvidia
