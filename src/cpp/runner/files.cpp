#include "runner/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <stdexcept>
#include <system_error>

#include "runner/child.hpp"

namespace ortbench::relay {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxReadBytes = 1U << 20U;

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

fs::path checked_relative_path(const Reader& request, std::string_view key) {
  const std::string text = request.text(key);
  fs::path path = text;
  const bool has_dot_component = std::any_of(
      path.begin(), path.end(), [](const fs::path& part) { return part == ".." || part == "."; });
  if (path.empty() || path.is_absolute() || has_dot_component ||
      text.find('\0') != std::string::npos) {
    throw std::invalid_argument("malformed request: the path lies outside the relay's folder");
  }
  return path;
}

void make_parents(const fs::path& path) {
  if (path.has_parent_path()) fs::create_directories(path.parent_path());
}

// Returns an empty string if the file cannot be read, which is normal for some sensors.
std::string read_from(const std::string& path, std::int64_t offset) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string bytes;
  if (file.get() < 0 || (offset > 0 && lseek64(file.get(), offset, SEEK_SET) < 0)) return bytes;
  std::array<char, 1U << 14U> buffer{};
  while (bytes.size() < kMaxReadBytes) {
    const ssize_t done = read(file.get(), buffer.data(), buffer.size());
    if (done <= 0) break;
    bytes.append(buffer.data(), static_cast<std::size_t>(done));
  }
  return bytes;
}

}  // namespace

Writer read_files(const Reader& request) {
  const std::int64_t offset = request.integer("offset", 0, INT64_MAX);
  Writer reply;
  for (const std::string& path : request.texts("path")) {
    reply.bytes("contents", read_from(path, offset));
  }
  return reply;
}

Writer list_folder(const Reader& request) {
  Writer reply;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(request.text("path"), unreadable)) {
    reply.bytes("name", entry.path().filename().string());
  }
  return reply;
}

Writer describe_file(const Reader& request) {
  Writer reply;
  struct stat64 info{};
  if (stat64(request.text("path").c_str(), &info) == 0) {
    reply.integer("size", info.st_size).integer("modified", info.st_mtime);
  }
  return reply;
}

Writer append_to_file(const Reader& request) {
  const fs::path path = checked_relative_path(request, "path");
  std::string_view bytes = request.bytes("bytes");
  make_parents(path);
  constexpr int kAppending = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_LARGEFILE;
  const Descriptor file(open(path.c_str(), kAppending, S_IRWXU));
  if (file.get() < 0) throw_errno();
  while (!bytes.empty()) {
    const ssize_t done = write(file.get(), bytes.data(), bytes.size());
    if (done < 0) throw_errno();
    bytes.remove_prefix(static_cast<std::size_t>(done));
  }
  // Without the sync, the kernel would write the data to disk later, during a measurement.
  if (request.has_flag("sync") && fsync(file.get()) != 0 && errno != EINVAL) throw_errno();
  return {};
}

Writer move_file(const Reader& request) {
  const fs::path from = checked_relative_path(request, "from");
  const fs::path to = checked_relative_path(request, "to");
  make_parents(to);
  fs::rename(from, to);
  return {};
}

Writer remove_files(const Reader& request) {
  fs::remove_all(checked_relative_path(request, "path"));
  return {};
}

}  // namespace ortbench::relay
