// A CUDA stream of our own, on which copies and the model's work are timed by events.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "nvidia/api.hpp"

namespace ortbench::nvidia {

// These three throw if there is no driver.
int driver_version();                              // the newest CUDA supported, such as 13000
std::vector<std::int64_t> compute_capabilities();  // one for each device, such as 86
std::string bus_id_of(int device);

// The CUDA objects that this class creates are never destroyed, because sessions and captured
// graphs refer to them.
class Stream {
 public:
  enum Mark : std::uint8_t { kStart, kUploaded, kComputed, kDownloaded };

  explicit Stream(int device);

  [[nodiscard]] void* handle() const { return stream_; }
  void upload(void* device, const void* host, std::size_t bytes) const;
  void download(void* host, const void* device, std::size_t bytes) const;
  void mark(Mark mark) const;
  void wait() const;
  // Returns the device time between two marks. Call wait() after recording them and before this.
  [[nodiscard]] std::int64_t ns_between(Mark earlier, Mark later) const;
  // Overwrites the whole L2 cache, and waits until that is done.
  void flush_l2();

 private:
  int device_ = 0;
  CUstream_st* stream_ = nullptr;
  std::array<CUevent_st*, kDownloaded + 1> events_{};
  Address flushed_ = 0;
  int l2_bytes_ = 0;
};

}  // namespace ortbench::nvidia
