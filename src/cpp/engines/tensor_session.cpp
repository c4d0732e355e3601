#include "engines/tensor_session.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <utility>

#include "platform/failure.hpp"
#include "platform/platform.hpp"
#include "runner/inputs.hpp"
#include "tensor/random.hpp"

namespace ortbench {
namespace {

constexpr std::size_t kAlignment = 64;

HostTensor allocate(const FeedRecipe& feed) {
  if (feed.sequence || feed.tensors.size() != 1 || feed.tensors[0].type == ElementType::kString) {
    throw Failure(Cause::kEngine,
                  "this engine takes only tensors of numbers, and '" + feed.name + "' is none");
  }
  const TensorRecipe& recipe = feed.tensors[0];
  HostTensor tensor({feed.name, recipe.type, recipe.shape});
  if (!recipe.range && recipe.bytes.size() != tensor.byte_count()) {
    throw std::invalid_argument("a tensor's contents do not match its shape");
  }
  return tensor;
}

void write_contents(const HostTensor& tensor, const TensorRecipe& recipe, std::uint64_t round) {
  if (recipe.range) {
    const std::uint64_t seed = round == 0 ? recipe.seed : random64(recipe.seed, round);
    fill(recipe.type, tensor.data(), element_count(recipe.shape), *recipe.range, seed);
  } else {
    std::memcpy(tensor.data(), recipe.bytes.data(), recipe.bytes.size());
  }
}

Writer describe_port(const TensorPort& port) {
  Writer out;
  out.bytes("name", port.name).bytes("kind", "tensor").integer("optional", 0);
  out.integer("type", static_cast<int>(port.type));
  out.integers("shape", port.shape.data(), port.shape.size());
  for (std::size_t axis = 0; axis < port.shape.size(); ++axis) out.bytes("axis", "");
  return out;
}

Writer describe_output(const HostTensor& tensor, bool with_contents) {
  const std::size_t non_finite =
      count_non_finite(tensor.type, tensor.data(), element_count(tensor.shape));
  Writer out;
  out.bytes("kind", "tensor").integer("type", static_cast<int>(tensor.type));
  out.integers("shape", tensor.shape.data(), tensor.shape.size());
  if (with_contents) {
    out.bytes("bytes", {static_cast<const char*>(tensor.data()), tensor.byte_count()});
  }
  return out.integer("non_finite", static_cast<std::int64_t>(non_finite));
}

class TensorProgram final : public Program {
 public:
  TensorProgram(TensorSession& session, const Reader& request);

  void continue_from(std::size_t set) override { next_set_ = set % timed_sets_; }
  void prepare() override;
  [[nodiscard]] RunStatus run() override {
    status_ = session_->run();
    return nullptr;
  }
  void finish(RunStatus status) override;
  Writer probe(std::size_t set, bool with_contents) override;

 private:
  struct State {
    std::size_t output = 0;
    std::string input;
    std::optional<HostTensor> value;  // empty before the first run
  };

  void select(std::size_t set);

  TensorSession* session_;
  std::vector<InputSet> recipes_;
  std::vector<std::vector<HostTensor>> sets_;
  std::vector<State> states_;
  std::optional<std::size_t> selected_;  // the set that the session has, unless it is out of date
  std::size_t timed_sets_;
  std::size_t next_set_ = 0;
  bool refill_;
  std::uint64_t round_ = 0;
  int status_ = 0;
};

TensorProgram::TensorProgram(TensorSession& session, const Reader& request)
    : session_(&session),
      recipes_(read_input_sets(request)),
      timed_sets_(recipes_.size()),
      refill_(request.flag("refill")) {
  if (recipes_.empty()) throw std::invalid_argument("there must be at least one set of inputs");
  if (request.has("spare")) {
    const auto most = static_cast<std::int64_t>(recipes_.size()) - 1;
    timed_sets_ -= static_cast<std::size_t>(request.integer("spare", 0, most));
  }
  for (const InputSet& feeds : recipes_) {
    std::vector<HostTensor>& tensors = sets_.emplace_back();
    for (const FeedRecipe& feed : feeds) {
      write_contents(tensors.emplace_back(allocate(feed)), feed.tensors[0], 0);
    }
  }
  const std::vector<TensorPort>& outputs = session.outputs();
  for (const Reader& entry : request.messages("feedback")) {
    const std::string name = entry.text("key");
    const auto found = std::find_if(outputs.begin(), outputs.end(),
                                    [&](const TensorPort& port) { return port.name == name; });
    if (found == outputs.end()) throw std::invalid_argument("there is no output '" + name + "'");
    states_.push_back({static_cast<std::size_t>(found - outputs.begin()), entry.text("value"), {}});
  }
}

void TensorProgram::select(std::size_t set) {
  if (selected_ == set) return;
  std::vector<const HostTensor*> tensors;
  for (const HostTensor& tensor : sets_.at(set)) {
    tensors.push_back(&tensor);
    for (const State& state : states_) {
      if (state.value && state.input == tensor.name) tensors.back() = &*state.value;
    }
  }
  session_->set_inputs(tensors);
  selected_ = set;
}

void TensorProgram::prepare() {
  const std::size_t set = next_set_;
  if (++next_set_ == timed_sets_) next_set_ = 0;
  if (refill_) {
    ++round_;
    for (std::size_t i = 0; i < sets_[set].size(); ++i) {
      write_contents(sets_[set][i], recipes_[set][i].tensors[0], round_);
    }
    selected_.reset();
  }
  select(set);
}

void TensorProgram::finish(RunStatus /*status*/) {
  session_->finish(status_);
  // An output may be an input's own memory, so all are copied before any state is replaced.
  std::vector<HostTensor> values;
  values.reserve(states_.size());
  for (const State& state : states_) values.push_back(session_->output(state.output));
  for (std::size_t i = 0; i < states_.size(); ++i) {
    values[i].name = states_[i].input;
    states_[i].value = std::move(values[i]);
    selected_.reset();
  }
}

Writer TensorProgram::probe(std::size_t set, bool with_contents) {
  select(set);
  const std::int64_t start = platform::now_ns();
  const int status = session_->run();
  Writer reply;
  reply.integer("ns", platform::now_ns() - start);
  session_->finish(status);
  for (std::size_t i = 0; i < session_->outputs().size(); ++i) {
    reply.message("output", describe_output(session_->output(i), with_contents));
  }
  return reply;
}

}  // namespace

HostTensor::HostTensor(TensorPort port)
    : TensorPort(std::move(port)),
      byte_count_(byte_size(type, element_count(shape))),
      storage_(byte_count_ + kAlignment) {}

void* HostTensor::data() const {
  void* start = storage_.data();
  std::size_t room = storage_.size();
  return std::align(kAlignment, byte_count_, start, room);
}

Writer TensorEngine::open(const Reader& request) {
  session_.reset();
  Writer reply;
  const std::int64_t start = platform::now_ns();
  session_ = load(request, reply);
  reply.integer("load_ns", platform::now_ns() - start);
  for (const TensorPort& port : session_->inputs()) reply.message("input", describe_port(port));
  for (const TensorPort& port : session_->outputs()) reply.message("output", describe_port(port));
  return reply;
}

Programs TensorEngine::bind(const Reader& request, std::size_t streams) {
  if (streams != 1) throw std::invalid_argument("this engine has one stream");
  Programs programs;
  programs.push_back(std::make_unique<TensorProgram>(session(), request));
  return programs;
}

TensorSession& TensorEngine::session() const {
  if (!session_) throw std::logic_error("no model is open");
  return *session_;
}

void* load_engine_library(const std::string& path) {
  try {
    return platform::load_library(path);
  } catch (const std::runtime_error& error) {
    throw Failure(Cause::kSetup, std::string("cannot load the engine's library (") + error.what() +
                                     "); give --runtime a version, to fetch one for this machine");
  }
}

void* required_symbol(void* library, const char* name) {
  void* symbol = platform::find_symbol(library, name);
  if (symbol == nullptr) {
    throw Failure(Cause::kSetup, std::string("the engine's library has no function ") + name +
                                     "; give --runtime another version");
  }
  return symbol;
}

}  // namespace ortbench
