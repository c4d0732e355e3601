#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <stdexcept>
#include <thread>

#include "platform/failure.hpp"
#include "platform/platform.hpp"

#ifdef __APPLE__
#include <libproc.h>
#include <sys/event.h>
#else
#include <sched.h>
#include <sys/prctl.h>

#include <fstream>
#endif

namespace ortbench::platform {

#ifdef __APPLE__

std::int64_t thread_count() {
  proc_taskinfo info{};
  proc_pidinfo(getpid(), PROC_PIDTASKINFO, 0, &info, sizeof info);
  return info.pti_threadnum;
}

void pin_to_cores(const std::vector<std::int64_t>& /*cores*/) {
  throw Failure(Cause::kSetup, "macOS cannot pin a process to cores; leave out --cores");
}

AwayFromCores::AwayFromCores(const std::vector<std::int64_t>& /*cores*/) {}
AwayFromCores::~AwayFromCores() = default;

static void end_with_parent() {
  std::thread([parent = getppid()] {
    struct kevent event{};
    EV_SET(&event, parent, EVFILT_PROC, EV_ADD, NOTE_EXIT, 0, nullptr);
    const int queue = kqueue();
    while (kevent(queue, &event, 1, &event, 1, nullptr) < 0 && errno == EINTR) {
    }
    _exit(1);
  }).detach();
}

#else

namespace {

std::int64_t status_field(const std::string& name) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.rfind(name, 0) == 0) return std::stoll(line.substr(name.size()));
  }
  throw std::runtime_error("cannot read " + name + " from /proc/self/status; mount /proc");
}

// This uses a signal instead of a watcher thread. A second thread would switch the C library to its
// slower multi-threaded locking, which would affect every sample.
void end_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

}  // namespace

std::int64_t thread_count() { return status_field("Threads:"); }

void pin_to_cores(const std::vector<std::int64_t>& cores) {
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  for (const std::int64_t core : cores) {
    if (core < 0 || core >= CPU_SETSIZE) {
      throw std::runtime_error("there is no core " + std::to_string(core));
    }
    CPU_SET(static_cast<std::size_t>(core), &wanted);
  }
  // The kernel silently drops cores that this process may not use, so read the mask back.
  cpu_set_t granted;
  if (sched_setaffinity(0, sizeof wanted, &wanted) != 0 ||
      sched_getaffinity(0, sizeof granted, &granted) != 0 || !CPU_EQUAL(&wanted, &granted)) {
    throw Failure(Cause::kSetup, "not all of the requested cores are available; change --cores");
  }
}

AwayFromCores::AwayFromCores(const std::vector<std::int64_t>& cores) {
  cpu_set_t ours;
  if (cores.empty() || sched_getaffinity(0, sizeof ours, &ours) != 0) return;
  std::vector<std::int64_t> allowed;
  for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &ours)) continue;
    allowed.push_back(static_cast<std::int64_t>(core));
    if (std::find(cores.begin(), cores.end(), allowed.back()) != cores.end()) CPU_CLR(core, &ours);
  }
  if (CPU_COUNT(&ours) > 0 && sched_setaffinity(0, sizeof ours, &ours) == 0) {
    earlier_ = std::move(allowed);
  }
}

AwayFromCores::~AwayFromCores() {
  if (earlier_.empty()) return;
  cpu_set_t earlier;
  CPU_ZERO(&earlier);
  for (const std::int64_t core : earlier_) CPU_SET(static_cast<std::size_t>(core), &earlier);
  sched_setaffinity(0, sizeof earlier, &earlier);
}

#endif

std::int64_t process_cpu_ns() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return (std::int64_t{time.tv_sec} * 1'000'000'000) + time.tv_nsec;
}

void sleep_ns(std::int64_t ns) { std::this_thread::sleep_for(std::chrono::nanoseconds(ns)); }

std::int64_t sleep_overshoot_ns() { return 200'000; }

std::vector<std::int64_t> physical_core_numbers() { return {}; }

std::int64_t process_id() { return getpid(); }

std::string native_path(const std::string& path) { return path; }

void* load_library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

void set_environment(const char* name, const char* value) { setenv(name, value, 1); }

void follow_parent() {
  std::signal(SIGINT, SIG_IGN);
  // With its own process group, a suspended worker also gets SIGHUP when it is orphaned.
  setpgid(0, 0);
  end_with_parent();
}

Channel::Channel()
    : input_(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)),
      output_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) {
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

namespace {

template <class Byte, class Transfer>
bool transfer_all(int descriptor, Byte* bytes, std::size_t size, Transfer transfer) {
  constexpr std::size_t kLargestCall = 1U << 30U;
  while (size > 0) {
    const ssize_t done = transfer(descriptor, bytes, std::min(size, kLargestCall));
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return false;
    bytes += done;
    size -= static_cast<std::size_t>(done);
  }
  return true;
}

}  // namespace

bool Channel::read(char* into, std::size_t size) const {
  return transfer_all(input_, into, size, ::read);
}

bool Channel::write(const char* from, std::size_t size) const {
  return transfer_all(output_, from, size, ::write);
}

}  // namespace ortbench::platform
