// A short, fixed workload whose time shows how fast the machine is at this moment.
#pragma once

#include <cstdint>

namespace ortbench {

// Runs the workload and returns its time in nanoseconds. The call takes about 0.1 ms. The workload
// must not change, because saved results are compared using this time.
std::int64_t time_reference();

}  // namespace ortbench
