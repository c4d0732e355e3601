#include "runner/relay.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <map>
#include <optional>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "runner/child.hpp"
#include "runner/files.hpp"
#include "runner/frames.hpp"

namespace ortbench::relay {
namespace {

constexpr std::int64_t kInitialLeaseSeconds = 60;
constexpr std::int64_t kMaxLeaseSeconds = 3600;

int signal_named(const std::string& name) {
  if (name == "stop") return SIGSTOP;
  if (name == "continue") return SIGCONT;
  if (name == "kill") return SIGKILL;
  throw std::invalid_argument("malformed request: there is no signal '" + name + "'");
}

class Relay {
 public:
  explicit Relay(std::string program) : program_(std::move(program)) {}

  int run() {
    const int status = serve_requests();
    children_.clear();
    if (!scratch_.empty()) answer(Writer().bytes("op", "remove").bytes("path", scratch_).buffer());
    return status;
  }

 private:
  int serve_requests() {
    if (!send(Writer().integer("pid", platform::process_id()))) return 1;
    renew_lease();
    while (!exit_status_) wait(-1, -1);
    return *exit_status_;
  }

  // Waits for activity on the link, the workers or `descriptor`, and serves the link and the
  // workers. During a round, this keeps the link alive while the supervisor waits for `descriptor`.
  Waited wait(int descriptor, int milliseconds) {
    std::vector<pollfd> watched{{channel_.input(), POLLIN, 0}, {descriptor, POLLIN, 0}};
    for (const auto& entry : children_) entry.second.watch(watched);
    if (poll(watched.data(), watched.size(), milliseconds) < 0 && errno != EINTR) exit_status_ = 1;
    const bool children_have_events = std::any_of(
        watched.begin() + 2, watched.end(), [](const pollfd& each) { return each.revents != 0; });
    if (watched.front().revents != 0) serve_one_request();
    if ((children_have_events || descriptor < 0) && !pump_children()) exit_status_ = 1;
    if (exit_status_ || is_round_stopped_) return Waited::kInterrupted;
    return watched[1].revents != 0 ? Waited::kReadable : Waited::kNothing;
  }

  void serve_one_request() {
    std::string request;
    const Received received = receive_frame(channel_, request);
    if (received == Received::kEnd) {
      exit_status_ = 0;
    } else if (received == Received::kBroken || !answer(request)) {
      exit_status_ = 1;
    }
    renew_lease();
  }

  // A link can die without being closed. SIGALRM then ends the relay, even during a blocked write.
  void renew_lease() const { alarm(static_cast<unsigned>(lease_seconds_)); }

  [[nodiscard]] bool send(const Writer& message) const {
    return send_frame(channel_, message.buffer());
  }

  // Handles one request, and returns false if the reply cannot be sent. A successful request gets a
  // reply only if it has a ticket, because a reply would cause traffic on the link during a block.
  bool answer(std::string_view bytes) {
    std::int64_t ticket = 0;
    Writer reply;
    try {
      const Reader request(bytes);
      if (request.has("ticket")) ticket = request.integer("ticket");
      reply = dispatch(request);
      if (ticket == 0) return true;
    } catch (const std::system_error& error) {
      reply.bytes("error", error.code().message());
    } catch (const std::exception& error) {
      reply.bytes("error", error.what());
    }
    return send(reply.integer("ticket", ticket));
  }

  Writer dispatch(const Reader& request) {
    const std::string operation = request.text("op");
    if (operation == "start") return start(request);
    if (operation == "forward" || operation == "signal") {
      return forward_or_signal(operation, request);
    }
    if (operation == "round") return run_round(request);
    if (operation == "stop_round") {
      is_round_stopped_ = true;
      return {};
    }
    if (operation == "read") return read_files(request);
    if (operation == "list") return list_folder(request);
    if (operation == "stat") return describe_file(request);
    if (operation == "append") return append_to_file(request);
    if (operation == "move") return move_file(request);
    if (operation == "remove") {
      if (request.has_flag("at_exit")) scratch_ = request.text("path");
      return remove_files(request);
    }
    if (operation == "lease") {
      lease_seconds_ = request.integer("seconds", 1, kMaxLeaseSeconds);
      return {};
    }
    throw std::invalid_argument("malformed request: there is no operation '" + operation + "'");
  }

  Writer start(const Reader& request) {
    const auto [entry, is_new] = children_.try_emplace(request.integer("worker"), program_);
    if (!is_new) throw std::invalid_argument("malformed request: that worker exists");
    return Writer().integer("pid", entry->second.pid());
  }

  Writer forward_or_signal(const std::string& operation, const Reader& request) {
    const auto entry = children_.find(request.integer("worker"));
    // The worker has ended, and its exit status is already on its way to the host.
    if (entry == children_.end()) return {};
    if (operation == "forward") {
      entry->second.queue(request.bytes("bytes"));
    } else {
      kill(entry->second.pid(), signal_named(request.text("name")));
    }
    return {};
  }

  // The blocks are sent after the round, so that the link is idle while they are timed.
  Writer run_round(const Reader& request) {
    if (is_in_round_) throw std::invalid_argument("malformed request: a round is under way");
    is_in_round_ = true;
    is_round_stopped_ = false;
    std::vector<std::string> blocks;
    Writer reply;
    try {
      reply = supervise(
          request, [this](const Turn& turn, std::string& block) { return take_turn(turn, block); },
          [&blocks](std::string block) { blocks.push_back(std::move(block)); });
    } catch (...) {
      is_in_round_ = false;
      throw;
    }
    is_in_round_ = false;
    for (const std::string& block : blocks) {
      if (!send(Writer().bytes("block", block))) exit_status_ = 1;
      renew_lease();
    }
    return reply;
  }

  Outcome take_turn(const Turn& turn, std::string& block) {
    const auto entry = children_.find(turn.worker);
    if (entry == children_.end()) return Outcome::kLost;
    const Wait serving = [this](int descriptor, int timeout_ms) {
      return wait(descriptor, timeout_ms);
    };
    const Outcome outcome = take_piped_turn(entry->second.begin_turn(), turn, serving, block);
    entry->second.end_turn();
    return outcome;
  }

  bool pump_children() {
    for (auto entry = children_.begin(); entry != children_.end();) {
      Writer update = entry->second.pump();
      if (!update.buffer().empty() && !send(update.integer("worker", entry->first))) return false;
      entry = entry->second.has_ended() ? children_.erase(entry) : std::next(entry);
    }
    return true;
  }

  std::string program_;
  std::string scratch_;  // a path to remove at exit
  platform::Channel channel_;
  std::map<std::int64_t, Child> children_;
  std::int64_t lease_seconds_ = kInitialLeaseSeconds;
  std::optional<int> exit_status_;
  bool is_in_round_ = false;
  bool is_round_stopped_ = false;
};

}  // namespace

int serve(const std::string& worker_program) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGALRM, SIG_DFL);
  return Relay(worker_program).run();
}

}  // namespace ortbench::relay
