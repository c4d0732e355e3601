#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// These need windows.h first.
#include <fcntl.h>
#include <io.h>
#include <tlhelp32.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "platform/failure.hpp"
#include "platform/platform.hpp"

namespace ortbench::platform {
namespace {

PROCESSENTRY32W current_process_entry() {
  PROCESSENTRY32W entry{};
  entry.dwSize = sizeof entry;
  HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
  BOOL found = Process32FirstW(snapshot, &entry);
  while (found && entry.th32ProcessID != GetCurrentProcessId()) {
    found = Process32NextW(snapshot, &entry);
  }
  CloseHandle(snapshot);
  if (!found) throw std::runtime_error("cannot list this process");
  return entry;
}

std::int64_t to_ns(FILETIME time) {
  return ((static_cast<std::int64_t>(time.dwHighDateTime) << 32) | time.dwLowDateTime) * 100;
}

template <class Byte, class Transfer>
bool transfer_all(int descriptor, Byte* bytes, std::size_t size, Transfer transfer) {
  while (size > 0) {
    const auto part = static_cast<unsigned>(std::min<std::size_t>(size, 1U << 30U));
    const int done = transfer(descriptor, bytes, part);
    if (done <= 0) return false;
    bytes += done;
    size -= static_cast<std::size_t>(done);
  }
  return true;
}

// A high-resolution timer. An ordinary sleep ends only on a system timer tick, and the ticks are
// 15.6 ms apart.
class PreciseTimer {
 public:
  PreciseTimer() = default;
  PreciseTimer(const PreciseTimer&) = delete;
  PreciseTimer& operator=(const PreciseTimer&) = delete;
  ~PreciseTimer() {
    if (handle_ != nullptr) CloseHandle(handle_);
  }

  // High-resolution timers exist from Windows 10 version 1803.
  [[nodiscard]] bool exists() const { return handle_ != nullptr; }
  [[nodiscard]] bool wait(std::int64_t ns) const {
    LARGE_INTEGER due{};
    due.QuadPart = -ns / 100;
    return exists() && SetWaitableTimer(handle_, &due, 0, nullptr, nullptr, FALSE) &&
           WaitForSingleObject(handle_, INFINITE) == WAIT_OBJECT_0;
  }

 private:
  static constexpr DWORD kHighResolution = 2;
  HANDLE handle_ = CreateWaitableTimerExW(nullptr, nullptr, kHighResolution, TIMER_ALL_ACCESS);
};

}  // namespace

void sleep_ns(std::int64_t ns) {
  if (!PreciseTimer().wait(ns)) Sleep(static_cast<DWORD>(ns / 1'000'000));
}

std::int64_t sleep_overshoot_ns() {
  static const std::int64_t overshoot = PreciseTimer().exists() ? 2'000'000 : 32'000'000;
  return overshoot;
}

std::vector<std::int64_t> physical_core_numbers() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return {};
  std::vector<std::int64_t> numbers;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    if (parts[part].Relationship != RelationProcessorCore) continue;
    for (std::size_t core = 0; core < sizeof(ULONG_PTR) * 8; ++core) {
      if (((parts[part].ProcessorMask >> core) & 1U) == 0) continue;
      numbers.resize(std::max(numbers.size(), core + 1), -1);
      numbers[core] = static_cast<std::int64_t>(part);
    }
  }
  return numbers;
}

std::int64_t process_cpu_ns() {
  FILETIME created{}, ended{}, kernel{}, user{};
  GetProcessTimes(GetCurrentProcess(), &created, &ended, &kernel, &user);
  return to_ns(kernel) + to_ns(user);
}

std::int64_t thread_count() { return current_process_entry().cntThreads; }

std::int64_t process_id() { return GetCurrentProcessId(); }

void pin_to_cores(const std::vector<std::int64_t>& cores) {
  DWORD_PTR mask = 0;
  for (const std::int64_t core : cores) {
    if (core < 0 || core >= static_cast<std::int64_t>(sizeof mask * 8)) {
      throw std::runtime_error("core " + std::to_string(core) + " is outside the first group");
    }
    mask |= DWORD_PTR{1} << core;
  }
  if (!SetProcessAffinityMask(GetCurrentProcess(), mask)) {
    throw Failure(Cause::kSetup, "not all of the requested cores are available; change --cores");
  }
}

AwayFromCores::AwayFromCores(const std::vector<std::int64_t>& /*cores*/) {}
AwayFromCores::~AwayFromCores() = default;

std::wstring native_path(const std::string& path) {
  const int bytes = static_cast<int>(path.size());
  const int length = MultiByteToWideChar(CP_UTF8, 0, path.data(), bytes, nullptr, 0);
  std::wstring wide(static_cast<std::size_t>(length), L'\0');
  MultiByteToWideChar(CP_UTF8, 0, path.data(), bytes, wide.data(), length);
  return wide;
}

void* load_library(const std::string& path) {
  HMODULE library =
      LoadLibraryExW(native_path(path).c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  if (library == nullptr) {
    throw std::system_error(static_cast<int>(GetLastError()), std::system_category(), path);
  }
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

void set_environment(const char* name, const char* value) { _putenv_s(name, value); }

void follow_parent() {
  SetConsoleCtrlHandler(nullptr, TRUE);
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  HANDLE parent = OpenProcess(SYNCHRONIZE, FALSE, current_process_entry().th32ParentProcessID);
  if (parent == nullptr) return;
  std::thread([parent] {
    WaitForSingleObject(parent, INFINITE);
    TerminateProcess(GetCurrentProcess(), 1);
  }).detach();
}

Channel::Channel() : input_(_dup(0)), output_(_dup(1)) {
  _setmode(input_, _O_BINARY);
  _setmode(output_, _O_BINARY);
  _dup2(2, 1);
}

bool Channel::read(char* into, std::size_t size) const {
  return transfer_all(input_, into, size, _read);
}

bool Channel::write(const char* from, std::size_t size) const {
  return transfer_all(output_, from, size, _write);
}

}  // namespace ortbench::platform
