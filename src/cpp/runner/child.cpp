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

[[noreturn]] void throw_start_error() {
  throw std::system_error(errno, std::generic_category(), "cannot start a worker");
}

void open_pipe(Descriptor& reading, Descriptor& writing) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_start_error();
  reading.reset(ends[0]);
  writing.reset(ends[1]);
}

// Returns the bytes that can be read without blocking. Closes the descriptor at end of file.
std::string read_available(Descriptor& source) {
  constexpr std::size_t kMaxBytes = 1U << 18U;  // so that one worker cannot starve the others
  std::string bytes;
  std::array<char, 1U << 14U> buffer{};
  while (source.get() >= 0 && bytes.size() < kMaxBytes) {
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
  std::array<Descriptor, 3> child_ends;
  open_pipe(child_ends[STDIN_FILENO], input_);
  open_pipe(output_, child_ends[STDOUT_FILENO]);
  open_pipe(log_, child_ends[STDERR_FILENO]);
  for (const Descriptor* parent_end : {&input_, &output_, &log_}) {
    fcntl(parent_end->get(), F_SETFL, O_NONBLOCK);
  }
  pid_ = fork();
  if (pid_ < 0) throw_start_error();
  if (pid_ > 0) return;
  // The worker sets this signal too, but it could be suspended before it gets that far.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  int stream = 0;
  for (const Descriptor& end : child_ends) dup2(end.get(), stream++);
  // A fork alone is not enough: exec gives each worker its own memory layout.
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
  // The log is read last and sent first, so everything that was logged before a reply also arrives
  // before that reply.
  const std::string output = is_in_turn_ ? std::string() : read_available(output_);
  const std::string log = read_available(log_);
  Writer update;
  if (!log.empty()) update.bytes("log", log);
  if (!output.empty()) update.bytes("output", output);
  if (output_.get() < 0) update.integer("status", reap());
  return update;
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

// Waits for the worker to end. Returns its exit status, or the negated number of the signal that
// killed it.
int Child::reap() {
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  has_ended_ = true;
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace ortbench::relay
