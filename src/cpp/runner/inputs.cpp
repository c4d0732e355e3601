#include "runner/inputs.hpp"

namespace ortbench {
namespace {

TensorRecipe read_tensor(const Reader& message) {
  TensorRecipe recipe;
  recipe.type = element_type(message.integer("type"));
  recipe.shape = message.integers("shape");
  if (message.has("low")) {
    recipe.range = Range{message.real("low"), message.real("high"), 0, 0};
  } else if (message.has("first")) {
    recipe.range = Range{0, 0, message.integer("first"), message.integer("last")};
  } else if (recipe.type == ElementType::kString) {
    recipe.strings = message.texts("string");
  } else {
    recipe.bytes = message.text("bytes");
  }
  if (recipe.range) recipe.seed = static_cast<std::uint64_t>(message.integer("seed"));
  return recipe;
}

}  // namespace

FeedRecipe read_feed(const Reader& message) {
  FeedRecipe feed{message.text("name"), message.flag("sequence"), message.has_flag("map"), {}};
  for (const Reader& tensor : message.messages("tensor"))
    feed.tensors.push_back(read_tensor(tensor));
  return feed;
}

std::vector<InputSet> read_input_sets(const Reader& request) {
  std::vector<InputSet> sets;
  for (const Reader& set : request.messages("set")) {
    InputSet& feeds = sets.emplace_back();
    for (const Reader& feed : set.messages("feed")) feeds.push_back(read_feed(feed));
  }
  return sets;
}

}  // namespace ortbench
