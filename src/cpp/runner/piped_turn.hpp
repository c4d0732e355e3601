// Runs one turn of a worker that is connected by two pipes, on Linux, Android or macOS.
#pragma once

#include <functional>

#include "runner/supervisor.hpp"

namespace ortbench {

struct PipedWorker {
  int pid = 0;
  int requests = -1;
  int replies = -1;
};

enum class Waited : std::uint8_t { kReadable, kNothing, kInterrupted };

// Waits for at most this many milliseconds until the descriptor can be read.
using Wait = std::function<Waited(int descriptor, int milliseconds)>;

Outcome take_piped_turn(const PipedWorker& worker, const Turn& turn, const Wait& wait,
                        std::string& reply);

}  // namespace ortbench
