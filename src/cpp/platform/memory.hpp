// This process's memory, as the operating system counts it, and the system's file cache.
#pragma once

#include <cstdint>
#include <string>

namespace ortbench::platform {

struct Memory {
  std::int64_t resident_bytes = 0;
  std::int64_t peak_bytes = 0;     // the most that has been resident
  std::int64_t private_bytes = 0;  // the rest of the resident memory is mapped from files
  // What the allocator has handed out. A leak shows here at once, while resident memory rises only
  // after the heap's free space is used up.
  std::int64_t allocated_bytes = 0;
};

Memory read_memory();
// Lowers the peak to what is resident now. Only Linux can do that.
void reset_peak_memory();

// Evicts one file from the file cache, and throws if most of it stays there.
void drop_from_file_cache(const std::string& path);

}  // namespace ortbench::platform
