// A short, fixed workload whose time shows how fast the machine is at this moment.
#pragma once

#include <cstdint>

namespace ortbench {

// Takes about a tenth of a millisecond. Saved results are compared by it, so it must not change.
std::int64_t time_reference();

}  // namespace ortbench
