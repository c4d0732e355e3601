#include "platform/memory.hpp"

#include <algorithm>

#include "platform/failure.hpp"

#if defined(_WIN32)
#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// This needs windows.h first.
#include <psapi.h>
#elif defined(__APPLE__)
#include <libproc.h>
#include <malloc/malloc.h>
#include <sys/resource.h>
#include <unistd.h>
#else
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <vector>
#endif

namespace ortbench::platform {

#if defined(_WIN32)

Memory read_memory() {
  PROCESS_MEMORY_COUNTERS counters{};
  K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  const auto working_set = static_cast<std::int64_t>(counters.WorkingSetSize);
  // Despite its name, this is the private bytes: committed memory, whether resident or not.
  const auto committed = static_cast<std::int64_t>(counters.PagefileUsage);
  return {working_set, static_cast<std::int64_t>(counters.PeakWorkingSetSize),
          std::min(committed, working_set), committed};
}

#elif defined(__APPLE__)

Memory read_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  rusage_info_v0 info{};
  proc_pid_rusage(getpid(), RUSAGE_INFO_V0, reinterpret_cast<rusage_info_t*>(&info));
  malloc_statistics_t heap{};
  malloc_zone_statistics(nullptr, &heap);
  const auto resident = static_cast<std::int64_t>(info.ri_resident_size);
  const auto footprint = static_cast<std::int64_t>(info.ri_phys_footprint);
  return {resident, usage.ru_maxrss, std::min(footprint, resident),
          static_cast<std::int64_t>(heap.size_in_use)};
}

#else

namespace {

std::int64_t allocated_bytes() {
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
#elif defined(__GLIBC__)
  // These counts wrap at 4 GB, which can hide a single rise.
  const struct mallinfo heap = mallinfo();
  return static_cast<unsigned>(heap.uordblks) + static_cast<unsigned>(heap.hblkhd);
#elif defined(__ANDROID__)
  return static_cast<std::int64_t>(mallinfo().uordblks);
#else
  return 0;
#endif
}

// Returns the share of an open file's pages that are in the file cache.
double cached_share(int file) {
  const auto size = static_cast<std::size_t>(std::max<off_t>(lseek(file, 0, SEEK_END), 1));
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) return 1;
  std::vector<unsigned char> pages((size + page - 1) / page, 1);
  mincore(start, size, pages.data());
  munmap(start, size);
  const auto cached =
      std::count_if(pages.begin(), pages.end(), [](auto flags) { return flags & 1U; });
  return static_cast<double>(cached) / static_cast<double>(pages.size());
}

}  // namespace

Memory read_memory() {
  Memory memory;
  memory.allocated_bytes = allocated_bytes();
  // The peak of getrusage survives exec, so it would be the parent's.
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.rfind("VmHWM:", 0) == 0) memory.peak_bytes = std::stoll(line.substr(6)) * 1024;
  }
  std::int64_t total = 0;
  std::int64_t resident = 0;
  std::int64_t mapped = 0;
  if (!(std::ifstream("/proc/self/statm") >> total >> resident >> mapped)) {
    throw Failure(Cause::kSetup, "cannot read /proc/self/statm; mount /proc");
  }
  memory.resident_bytes = resident * sysconf(_SC_PAGESIZE);
  memory.private_bytes = (resident - mapped) * sysconf(_SC_PAGESIZE);
  memory.peak_bytes = std::max(memory.peak_bytes, memory.resident_bytes);
  return memory;
}

void reset_peak_memory() { std::ofstream("/proc/self/clear_refs") << "5"; }

void drop_from_file_cache(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) throw Failure(Cause::kSetup, "cannot open " + path + "; check that it exists");
  fdatasync(file);  // pages that are not yet written cannot be evicted
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  const double share = cached_share(file);
  close(file);
  if (share > 0.1) {
    throw Failure(Cause::kSetup,
                  path + " stays in the file cache, since another process maps it, it is not " +
                      "yours, or its file system is in memory; copy it to a disk");
  }
}

#endif

#if defined(_WIN32) || defined(__APPLE__)

void reset_peak_memory() {}

void drop_from_file_cache(const std::string& /*path*/) {
  throw Failure(Cause::kSetup,
                "only Linux and Android can evict one file from the cache; leave out --file-cache");
}

#endif

}  // namespace ortbench::platform
