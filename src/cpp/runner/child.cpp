#include "runner/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

namespace ortbench::relay {
namespace {

constexpr int kCannotStart = 127;

[[noreturn]] void fail() {
  throw std::system_error(errno, std::generic_category(), "cannot start a worker");
}

void open_pipe(Descriptor& reading, Descriptor& writing) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail();
  reading.reset(ends[0]);
  writing.reset(ends[1]);
}

// Closes the descriptor at the end of its data.
std::string read_available(Descriptor& source) {
  constexpr std::size_t kMost = 1U << 18U;  // so that one worker cannot hold up the rest
  std::string bytes;
  std::array<char, 1U << 14U> buffer{};
  while (source.get() >= 0 && bytes.size() < kMost) {
    const ssize_t done = read(source.get(), buffer.data(), buffer.size());
    if (done < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (done > 0) {
      bytes.append(buffer.data(), static_cast<std::size_t>(done));
    } else {
      source.reset(-1);
    }
  }
  return bytes;
}

}  // namespace

void Descriptor::reset(int number) {
  if (number_ >= 0) close(number_);
  number_ = number;
}

Child::Child(const std::string& program) {
  std::array<Descriptor, 3> theirs;
  open_pipe(theirs[STDIN_FILENO], input_);
  open_pipe(output_, theirs[STDOUT_FILENO]);
  open_pipe(log_, theirs[STDERR_FILENO]);
  for (const Descriptor* ours : {&input_, &output_, &log_}) fcntl(ours->get(), F_SETFL, O_NONBLOCK);
  pid_ = fork();
  if (pid_ < 0) fail();
  if (pid_ > 0) return;
  // The worker asks for this too, but could be suspended before it does.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int stream = 0;
  for (const Descriptor& end : theirs) dup2(end.get(), stream++);
  // A new program, not just a fork: each worker must get a memory layout of its own.
  execl(program.c_str(), program.c_str(), nullptr);
  std::perror(program.c_str());
  _exit(kCannotStart);
}

Child::~Child() {
  if (has_ended_) return;
  kill(pid_, SIGKILL);
  reap();
}

PipedWorker Child::begin_turn() {
  is_in_turn_ = true;
  return {pid_, input_.get(), output_.get()};
}

void Child::watch(std::vector<pollfd>& watched) const {
  if (!is_in_turn_) watched.push_back({output_.get(), POLLIN, 0});
  watched.push_back({log_.get(), POLLIN, 0});
  if (!unsent_.empty()) watched.push_back({input_.get(), POLLOUT, 0});
}

Writer Child::pump() {
  send_some();
  // The log is read last and sent first, so all that came before a reply arrives before it.
  const std::string output = is_in_turn_ ? std::string() : read_available(output_);
  const std::string log = read_available(log_);
  Writer news;
  if (!log.empty()) news.bytes("log", log);
  if (!output.empty()) news.bytes("output", output);
  if (output_.get() < 0) news.integer("status", reap());
  return news;
}

void Child::send_some() {
  if (unsent_.empty()) return;
  const ssize_t done = write(input_.get(), unsent_.data() + sent_, unsent_.size() - sent_);
  if (done < 0 && (errno == EAGAIN || errno == EINTR)) return;
  sent_ = done < 0 ? unsent_.size() : sent_ + static_cast<std::size_t>(done);
  if (sent_ == unsent_.size()) {
    std::string().swap(unsent_);
    sent_ = 0;
  }
}

// The exit status, or the signal's number below zero.
int Child::reap() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  has_ended_ = true;
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace ortbench::relay
