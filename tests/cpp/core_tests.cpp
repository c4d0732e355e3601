// Tests of the core's logic, with scripted clocks and callers. tests/cpp/test_cpp_core.py runs them
// under sanitizers.
#include <algorithm>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "measure/load.hpp"
#include "measure/timed_loop.hpp"
#include "runner/message.hpp"
#include "tensor/fill.hpp"

namespace {

using namespace ortbench;

void check(bool holds, int line) {
  if (!holds) throw std::logic_error("the check on line " + std::to_string(line) + " failed");
}
#define CHECK(condition) check(condition, __LINE__)

template <class Action>
bool throws(Action action) {
  try {
    action();
  } catch (const std::exception&) {
    return true;
  }
  return false;
}

struct ScriptedClock {
  static inline std::int64_t time = 0;
  static std::int64_t now() { return time; }
  static std::int64_t cpu() { return 2 * time; }
  static void sleep(std::int64_t ns) { time += ns; }
};

struct ScriptedCaller {
  std::int64_t runs = 0;
  static void continue_from(std::size_t /*set*/) {}
  static std::int64_t part_ns(std::size_t /*part*/, std::int64_t start) {
    return ScriptedClock::time - 101 - start;
  }
  static void prepare() { ScriptedClock::time += 1000; }
  int run() {
    ScriptedClock::time += ++runs;
    return 0;
  }
  static void finish(int /*status*/) { ScriptedClock::time += 100; }
};

void a_sample_is_the_run_and_nothing_else() {
  ScriptedCaller caller;
  std::vector<std::int64_t> samples(3);
  std::vector<std::int64_t> submissions(3);
  const Block block =
      run_block<ScriptedClock>(caller, {3, 1'000'000, 2}, {samples.data(), {submissions.data()}});
  CHECK((submissions == std::vector<std::int64_t>{2, 3, 4}));
  CHECK((samples == std::vector<std::int64_t>{3, 4, 5}));
  CHECK(block.runs == 3 && block.elapsed_ns == 3212 && block.cpu_ns == 6624);
}

void a_block_ends_on_time_but_is_never_empty() {
  ScriptedCaller caller;
  std::vector<std::int64_t> samples(100);
  CHECK(run_block<ScriptedClock>(caller, {100, 2000, 0}, {samples.data(), {}}).runs == 2);
  CHECK(run_block<ScriptedClock>(caller, {100, 0, 0}, {samples.data(), {}}).runs == 1);
}

void every_path_fills_the_same_bytes_and_no_more() {
  for (int number = 1; number <= static_cast<int>(ElementType::kFloat8E8M0); ++number) {
    const ElementType type = element_type(number);
    if (type == ElementType::kString) continue;
    for (const std::size_t count : {1U, 7U, 1024U, 2051U}) {
      std::vector<char> fastest(byte_size(type, count));  // exact size, so ASan sees an overrun
      std::vector<char> scalar(fastest.size());
      fill(type, fastest.data(), count, {-2, 3, 0, 1}, 5);
      fill(type, scalar.data(), count, {-2, 3, 0, 1}, 5, FillPath::kScalar);
      CHECK(fastest == scalar);
      CHECK(count_non_finite(type, fastest.data(), count) == 0);
    }
  }
}

void extreme_ranges_and_sizes_do_not_overflow() {
  std::vector<std::int64_t> values(64);
  fill(ElementType::kInt64, values.data(), values.size(), {0, 0, INT64_MIN, INT64_MAX}, 1);
  CHECK(*std::min_element(values.begin(), values.end()) < INT64_MIN / 2);
  fill(ElementType::kFloat8E4M3Fn, values.data(), 8, {-1e38, 1e38, 0, 0}, 1);
  CHECK(count_non_finite(ElementType::kFloat8E4M3Fn, values.data(), 8) == 0);
  CHECK(throws([&] { fill(ElementType::kInt8, values.data(), 1, {0, 0, 0, 128}, 1); }));
  CHECK(throws([] { element_count({INT64_MAX, INT64_MAX}); }));
  CHECK(throws([] { element_count({-1}); }));
}

void a_message_survives_the_wire_and_every_cut_is_refused() {
  const std::string bytes = Writer().message("inner", Writer().integer("n", -7)).buffer();
  CHECK(Reader(bytes).messages("inner").at(0).integer("n") == -7);
  for (std::size_t length = 1; length < bytes.size(); ++length) {
    const std::vector<char> cut(bytes.data(), bytes.data() + length);
    CHECK(throws([&] { return Reader({cut.data(), cut.size()}); }));
  }
}

struct StallingCaller {
  int stalls_at = -1;
  int fails_at = -1;
  int runs = 0;
  std::vector<std::size_t> sets{};
  void continue_from(std::size_t set) { sets.push_back(set); }
  static std::int64_t part_ns(std::size_t /*part*/, std::int64_t /*start*/) { return 0; }
  static void prepare() {}
  int run() {
    if (++runs == stalls_at) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return runs == fails_at ? 1 : 0;
  }
  static void finish(int status) {
    if (status != 0) throw std::runtime_error("failed");
  }
};

void streams_share_an_exact_number_of_runs() {
  std::vector<StallingCaller> callers(4);
  std::vector<std::int64_t> samples(5000, -1);
  const LoadBlock block = Load<StallingCaller>({5000, INT64_MAX / 4, 0}, {}, {samples.data(), {}})
                              .run({callers.data(), &callers[1], &callers[2], &callers[3]});
  CHECK(block.runs == 5000 && *std::min_element(samples.begin(), samples.end()) >= 0);
  CHECK(callers[0].runs + callers[1].runs + callers[2].runs + callers[3].runs == 5000);
  // All streams advance through one shared sequence of sets, so a sample's index gives its set.
  std::vector<std::size_t> sets;
  for (const auto& each : callers) sets.insert(sets.end(), each.sets.begin() + 1, each.sets.end());
  std::sort(sets.begin(), sets.end());
  CHECK(std::adjacent_find(sets.begin(), sets.end()) == sets.end() && sets.back() == 4999);
}

void a_failure_in_any_stream_fails_the_block() {
  for (std::size_t failing = 0; failing < 2; ++failing) {
    std::vector<StallingCaller> callers(2);
    callers[failing].fails_at = 1;
    std::vector<std::int64_t> samples(100);
    Load<StallingCaller> load({100, INT64_MAX / 4, 1}, {}, {samples.data(), {}});
    CHECK(throws([&] { load.run({callers.data(), &callers[1]}); }));
  }
}

void a_stall_delays_the_arrivals_behind_it() {
  std::vector<std::int64_t> arrivals(100);
  std::generate(arrivals.begin(), arrivals.end(),
                [time = 0]() mutable { return time += 1'000'000; });
  StallingCaller caller{10};
  std::vector<std::int64_t> samples(100);
  CHECK(Load<StallingCaller>({}, arrivals, {samples.data(), {}}).run({&caller}).runs == 100);
  // One run took 100 ms, so the next 50 arrivals each waited at least 50 ms.
  CHECK(*std::min_element(samples.begin() + 9, samples.begin() + 60) >= 50'000'000);
}

void arrivals_are_poisson() {
  const auto arrivals = poisson_arrivals(1000, {1'000'000, 100'000'000'000, 0}, 3);
  CHECK(arrivals.size() > 99'000 && arrivals.size() < 101'000);
  std::vector<std::int64_t> gaps(arrivals.size());
  std::adjacent_difference(arrivals.begin(), arrivals.end(), gaps.begin());
  const auto long_gaps =
      std::count_if(gaps.begin(), gaps.end(), [](std::int64_t gap) { return gap > 1'000'000; });
  CHECK(poisson_arrivals(0.01, {10, 1, 0}, 3).at(0) > 1'000'000);
  CHECK(long_gaps > 36'000 && long_gaps < 37'600);  // 1/e of them
}

}  // namespace

int main() {
  try {
    a_sample_is_the_run_and_nothing_else();
    a_block_ends_on_time_but_is_never_empty();
    every_path_fills_the_same_bytes_and_no_more();
    extreme_ranges_and_sizes_do_not_overflow();
    a_message_survives_the_wire_and_every_cut_is_refused();
    streams_share_an_exact_number_of_runs();
    a_failure_in_any_stream_fails_the_block();
    a_stall_delays_the_arrivals_behind_it();
    arrivals_are_poisson();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
