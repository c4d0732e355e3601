#include "runner/supervisor.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "measure/distribution.hpp"
#include "platform/platform.hpp"

namespace ortbench {
namespace {

constexpr std::int64_t kLargest = INT64_MAX / 4;
// Of a side's timed work, between two readings of the machine's speed. They then cost under 1%.
constexpr std::int64_t kReferenceIntervalNs = 20'000'000;

// One side's blocks, and what is left of its quota.
class Side {
 public:
  explicit Side(const Reader& fields)
      : worker_(fields.integer("worker")),
        block_runs_(fields.integer("runs", 1, kLargest)),
        block_ns_(fields.integer("ns", 0, kLargest)),
        lead_in_(fields.integer("lead_in", 0, kLargest)),
        is_whole_(fields.has_flag("is_whole")),
        rate_(fields.real("rate")),
        seed_(fields.integer("seed")),
        sets_(fields.integer("sets", 1, INT32_MAX)),
        position_(fields.integer("position", 0, kLargest)),
        patience_ns_(fields.integer("patience_ns", 1, kLargest)),
        counts_runs_(fields.has("runs_left")),
        left_(fields.integer(counts_runs_ ? "runs_left" : "ns_left", -kLargest, kLargest)) {}

  [[nodiscard]] bool is_due() const { return left_ > 0; }
  // By time, a side that has had its share goes on with the others, so that blocks stay paired.
  [[nodiscard]] bool takes_turn() const { return is_due() || !counts_runs_; }

  [[nodiscard]] Turn next_turn(bool is_alone) const {
    // Timed runs go on through the sets from where the last block, in any process, stopped.
    const std::int64_t first_set = (position_ + sets_ - (lead_in_ % sets_)) % sets_;
    Writer request;
    request.bytes("op", "block").integer("lead_in", lead_in_).integer("set", first_set);
    request.integer("runs", counts_runs_ ? std::min(block_runs_, left_) : block_runs_);
    const bool ends_with_quota = is_alone && !counts_runs_ && !is_whole_;
    request.integer("ns", ends_with_quota ? std::min(block_ns_, left_) : block_ns_);
    const auto seed = static_cast<std::uint64_t>(seed_) + static_cast<std::uint64_t>(position_);
    request.real("rate", rate_).integer("seed", static_cast<std::int64_t>(seed));
    request.integer("reference", ns_until_reference_ <= 0 ? 1 : 0);
    return {worker_, request.buffer(), patience_ns_, !is_alone};
  }

  void add(const Reader& block, bool counts_samples) {
    const std::string_view bytes = block.bytes("samples");
    const auto runs = static_cast<std::int64_t>(bytes.size() / sizeof(std::int64_t));
    position_ += runs;
    if (ns_until_reference_ <= 0) ns_until_reference_ = kReferenceIntervalNs;
    ns_until_reference_ -= block.integer("elapsed_ns");
    if (counts_runs_) {
      left_ -= runs;
    } else if (counts_samples) {
      const std::vector<std::int64_t> samples = read_samples(bytes);
      left_ -= std::accumulate(samples.begin(), samples.end(), std::int64_t{0});
    } else {
      left_ -= std::max<std::int64_t>(block.integer("elapsed_ns"), 1);
    }
  }

 private:
  std::int64_t worker_;
  std::int64_t block_runs_;
  std::int64_t block_ns_;
  std::int64_t lead_in_;
  bool is_whole_;
  double rate_;
  std::int64_t seed_;
  std::int64_t sets_;
  std::int64_t position_;
  std::int64_t patience_ns_;
  bool counts_runs_;
  std::int64_t left_;
  std::int64_t ns_until_reference_ = 0;
};

bool is_complete(const std::vector<Side>& sides, bool ends_with_first) {
  const auto is_due = [](const Side& side) { return side.is_due(); };
  return ends_with_first ? !std::all_of(sides.begin(), sides.end(), is_due)
                         : std::none_of(sides.begin(), sides.end(), is_due);
}

Writer stopped(const char* reason, std::int64_t side) {
  return Writer().bytes("ended", reason).integer("side", side);
}

}  // namespace

Writer supervise(const Reader& request, const TakeTurn& take_turn,
                 const std::function<void(std::string)>& keep) {
  std::vector<Side> sides;
  for (const Reader& fields : request.messages("side")) sides.emplace_back(fields);
  if (sides.empty()) throw std::invalid_argument("malformed request: a round needs a side");
  const std::vector<std::int64_t> order = request.integers("order");
  const bool ends_with_first = request.flag("ends_with_first");
  const bool counts_samples = request.flag("counts_samples");
  const platform::AwayFromCores away(request.integers("cores"));
  const std::int64_t begin = platform::now_ns();
  // The order is a series of passes, in each of which every side comes once.
  for (std::size_t place = 0; place < order.size(); ++place) {
    if (place % sides.size() == 0 && is_complete(sides, ends_with_first)) break;
    const std::int64_t index = order[place];
    Side& side = sides.at(static_cast<std::size_t>(index));
    if (!side.takes_turn()) continue;
    std::string reply;
    switch (take_turn(side.next_turn(sides.size() == 1), reply)) {
      case Outcome::kLost: return stopped("lost", index);
      case Outcome::kHung: return stopped("hung", index);
      case Outcome::kInterrupted: return stopped("interrupted", index);
      case Outcome::kAnswered: break;
    }
    const Reader block(reply);
    if (block.has("error")) return stopped("refused", index).bytes("reply", reply);
    side.add(block, counts_samples);
    reply += Writer().integer("side", index).integer("at_ns", platform::now_ns() - begin).buffer();
    keep(std::move(reply));
  }
  return stopped(is_complete(sides, ends_with_first) ? "complete" : "order", 0);
}

}  // namespace ortbench
