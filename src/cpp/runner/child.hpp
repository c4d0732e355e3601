// A worker process that the relay has started, connected by non-blocking pipes.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "runner/piped_turn.hpp"

namespace ortbench::relay {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(-1); }

  void reset(int number);
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_ = -1;
};

class Child {
 public:
  explicit Child(const std::string& program);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  void queue(std::string_view bytes) { unsent_.append(bytes); }
  // During the worker's turn, the supervisor reads its output, and the relay reads only its log.
  PipedWorker begin_turn();
  void end_turn() { is_in_turn_ = false; }
  void watch(std::vector<pollfd>& watched) const;
  // Does the pipe I/O that is possible without blocking. Returns a message with any new "log" and
  // "output" bytes, and with the exit "status" once the worker has ended.
  Writer pump();

 private:
  void send_some();
  int reap();

  pid_t pid_ = -1;
  bool has_ended_ = false;
  bool is_in_turn_ = false;
  Descriptor input_;
  Descriptor output_;
  Descriptor log_;
  std::string unsent_;
  std::size_t sent_ = 0;
};

}  // namespace ortbench::relay
