#include "runner/forks.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <sstream>

#include "runner/child.hpp"
#include "runner/worker.hpp"

namespace ortbench {
namespace {

constexpr int kRetiredExitStatus = 75;

// Returns the addresses of this process's resident file-backed pages. These pages are not resident
// in a new fork.
std::vector<std::uintptr_t> resident_file_pages() {
  constexpr std::uint64_t kPresentFilePage = (1ULL << 63U) | (1ULL << 61U);
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  std::vector<std::uintptr_t> pages;
  std::ifstream maps("/proc/self/maps");
  const relay::Descriptor table(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  for (std::string line; std::getline(maps, line);) {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    std::string access;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> access;
    if (access.rfind('r', 0) != 0 || line.find('/') == std::string::npos) continue;
    std::vector<std::uint64_t> entries((end - start) / page);
    const auto offset = static_cast<off64_t>(start / page * sizeof(std::uint64_t));
    if (pread64(table.get(), entries.data(), entries.size() * sizeof(std::uint64_t), offset) < 0) {
      break;
    }
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if ((entries[i] & kPresentFilePage) == kPresentFilePage) pages.push_back(start + (i * page));
    }
  }
  return pages;
}

// Reads one byte of each page. The fork then has the same resident memory as a fresh worker, and
// takes no more page faults than one while it loads a model.
void prefault(const std::vector<std::uintptr_t>& pages) {
  for (const std::uintptr_t page : pages) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel lists addresses as numbers
    static_cast<void>(*reinterpret_cast<const volatile char*>(page));
  }
}

}  // namespace

int serve_forks(const std::string& engine, const std::string& library) {
  platform::follow_parent();
  const platform::Channel channel;
  Worker worker;
  // If this fails, the fork's own request fails in the same way and reports it.
  worker.handle(
      Writer().bytes("op", "preload").bytes("engine", engine).bytes("library", library).buffer());
  const std::string retire = Writer().bytes("op", "retire").buffer();
  const auto handle = [&](std::string_view request) {
    if (request == retire) _exit(kRetiredExitStatus);
    return worker.handle(request);
  };
  // Threads do not survive a fork. If the runtime has started any, this process serves as the only
  // worker.
  if (platform::thread_count() > 1) return serve(channel, handle);
  const std::vector<std::uintptr_t> pages = resident_file_pages();
  for (;;) {
    const pid_t pid = fork();
    if (pid < 0) return serve(channel, handle);
    if (pid == 0) {
      platform::follow_parent();
      prefault(pages);
      _exit(serve(channel, handle));
    }
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    if (WIFSIGNALED(status)) {
      std::signal(WTERMSIG(status), SIG_DFL);
      std::raise(WTERMSIG(status));
    }
    if (WEXITSTATUS(status) != kRetiredExitStatus) return WEXITSTATUS(status);
  }
}

}  // namespace ortbench
