// What NVML says of a GPU while it works.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace ortbench::nvidia {

// Whatever the device cannot tell is left out.
struct Reading {
  std::map<std::string, std::string> texts;
  std::map<std::string, std::int64_t> numbers;
  std::map<std::int64_t, std::int64_t> bytes_by_process;  // -1 where the amount is not known
};

// Calls `work` once, and watches the device from another thread meanwhile.
Reading watch(int device, const std::function<void()>& work);

}  // namespace ortbench::nvidia
