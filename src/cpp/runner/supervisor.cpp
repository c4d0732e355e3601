#include "runner/supervisor.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "measure/distribution.hpp"
#include "platform/platform.hpp"

namespace ortbench {
namespace {

constexpr std::int64_t kMaxFieldValue = INT64_MAX / 4;
// How much timed work a side does between two runs of the reference workload, which measures the
// machine's speed. At this interval, those runs cost under 1%.
constexpr std::int64_t kReferenceIntervalNs = 20'000'000;

// One side's blocks, and what is left of its quota.
class Side {
 public:
  explicit Side(const Reader& fields)
      : worker_(fields.integer("worker")),
        block_runs_(fields.integer("runs", 1, kMaxFieldValue)),
        block_ns_(fields.integer("ns", 0, kMaxFieldValue)),
        lead_in_(fields.integer("lead_in", 0, kMaxFieldValue)),
        keeps_full_blocks_(fields.has_flag("is_whole")),
        rate_(fields.real("rate")),
        pause_ns_(fields.has("pause_ns") ? fields.integer("pause_ns") : 0),
        seed_(fields.integer("seed")),
        sets_(fields.integer("sets", 1, INT32_MAX)),
        position_(fields.integer("position", 0, kMaxFieldValue)),
        patience_ns_(fields.integer("patience_ns", 1, kMaxFieldValue)),
        counts_runs_(fields.has("runs_left")),
        quota_left_(fields.integer(counts_runs_ ? "runs_left" : "ns_left", -kMaxFieldValue,
                                   kMaxFieldValue)) {}

  [[nodiscard]] bool has_quota_left() const { return quota_left_ > 0; }
  // With a time quota, a side that has used up its quota keeps taking turns with the others, so
  // that the blocks stay paired.
  [[nodiscard]] bool takes_turn() const { return has_quota_left() || !counts_runs_; }

  [[nodiscard]] Turn next_turn(bool is_alone) const {
    // The timed runs continue through the input sets from where the side's last block stopped, even
    // if that block ran in another process.
    const std::int64_t first_set = (position_ + sets_ - (lead_in_ % sets_)) % sets_;
    Writer request;
    request.bytes("op", "block").integer("lead_in", lead_in_).integer("set", first_set);
    request.integer("runs", counts_runs_ ? std::min(block_runs_, quota_left_) : block_runs_);
    const bool ends_with_quota = is_alone && !counts_runs_ && !keeps_full_blocks_;
    request.integer("ns", ends_with_quota ? std::min(block_ns_, quota_left_) : block_ns_);
    const auto seed = static_cast<std::uint64_t>(seed_) + static_cast<std::uint64_t>(position_);
    request.real("rate", rate_).integer("seed", static_cast<std::int64_t>(seed));
    request.integer("pause_ns", pause_ns_);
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
      quota_left_ -= runs;
    } else if (counts_samples) {
      const std::vector<std::int64_t> samples = read_samples(bytes);
      quota_left_ -= std::accumulate(samples.begin(), samples.end(), std::int64_t{0});
    } else {
      quota_left_ -= std::max<std::int64_t>(block.integer("elapsed_ns"), 1);
    }
  }

 private:
  std::int64_t worker_;
  std::int64_t block_runs_;
  std::int64_t block_ns_;
  std::int64_t lead_in_;
  bool keeps_full_blocks_;
  double rate_;
  std::int64_t pause_ns_;
  std::int64_t seed_;
  std::int64_t sets_;
  std::int64_t position_;
  std::int64_t patience_ns_;
  bool counts_runs_;
  std::int64_t quota_left_;
  std::int64_t ns_until_reference_ = 0;
};

bool is_complete(const std::vector<Side>& sides, bool ends_with_first) {
  const auto has_quota_left = [](const Side& side) { return side.has_quota_left(); };
  return ends_with_first ? !std::all_of(sides.begin(), sides.end(), has_quota_left)
                         : std::none_of(sides.begin(), sides.end(), has_quota_left);
}

Writer end_reply(const char* reason, std::int64_t side) {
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
  // The order is a series of passes, and each side appears once in each pass.
  for (std::size_t turn_index = 0; turn_index < order.size(); ++turn_index) {
    if (turn_index % sides.size() == 0 && is_complete(sides, ends_with_first)) break;
    const std::int64_t index = order[turn_index];
    Side& side = sides.at(static_cast<std::size_t>(index));
    if (!side.takes_turn()) continue;
    std::string reply;
    switch (take_turn(side.next_turn(sides.size() == 1), reply)) {
      case Outcome::kLost: return end_reply("lost", index);
      case Outcome::kHung: return end_reply("hung", index);
      case Outcome::kInterrupted: return end_reply("interrupted", index);
      case Outcome::kAnswered: break;
    }
    const Reader block(reply);
    if (block.has("error")) return end_reply("refused", index).bytes("reply", reply);
    side.add(block, counts_samples);
    reply += Writer().integer("side", index).integer("at_ns", platform::now_ns() - begin).buffer();
    keep(std::move(reply));
  }
  return end_reply(is_complete(sides, ends_with_first) ? "complete" : "order", 0);
}

}  // namespace ortbench
