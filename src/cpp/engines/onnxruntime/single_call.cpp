#include "engines/onnxruntime/single_call.hpp"

#include "engines/onnxruntime/device_caller.hpp"
#include "engines/onnxruntime/host_caller.hpp"

namespace ortbench {

SingleCall::SingleCall(const SingleCallRecipe& recipe, const ort::DeviceMemory* memory, bool refill,
                       const std::optional<FixedManner>& fixed) {
  const ort::Session& session = *recipe.session;
  if (memory == nullptr) {
    caller_ = std::make_unique<HostCaller>(session, recipe.sets, refill);
  } else if (fixed) {
    caller_ = std::make_unique<FixedCaller>(session, *memory, recipe.sets, refill, *fixed);
  } else {
    caller_ = std::make_unique<DeviceCaller>(session, *memory, recipe.sets, refill);
  }
  part_names_ = caller_->part_names();
  caller_->keep_spare(recipe.spare_sets);
  caller_->feed_back(session, recipe.feedback);
}

}  // namespace ortbench
