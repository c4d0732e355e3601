// Reads a GPU's state through NVML while the GPU is busy.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace ortbench::nvidia {

// Values that the device does not report are left out.
struct Reading {
  std::map<std::string, std::string> texts;
  std::map<std::string, std::int64_t> numbers;
  std::map<std::int64_t, std::int64_t> bytes_by_process;  // -1 where the amount is not known
};

// Calls `work` once, while another thread polls the device.
Reading watch(int device, const std::function<void()>& work);

}  // namespace ortbench::nvidia
