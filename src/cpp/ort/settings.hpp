// How a model is to be loaded and run.
#pragma once

#include <string>
#include <vector>

#include "ort/provider.hpp"

namespace ortbench::ort {

struct SessionSettings {
  int threads = 0;  // 0 leaves the choice to ONNX Runtime
  int inter_threads = 0;
  ExecutionMode execution_mode = ExecutionMode::kSequential;
  Optimization optimization = Optimization::kAll;
  bool arena = true;
  bool memory_pattern = true;
  bool shares_pool = false;  // the environment's threads serve it
  Pairs config;
  Pairs run_config;
  std::vector<std::string> custom_op_libraries;
  bool extension_ops = false;
  std::vector<ProviderSettings> providers;  // in order of preference; the CPU takes the rest
  Sizes dims_by_name;
  Sizes dims_by_denotation;
  std::string profile_prefix;   // empty for no profile
  std::string optimized_model;  // where to save it, if anywhere
  bool from_memory = false;     // we read the file, and hand over its bytes
};

Handle<OrtSessionOptions> make_options(const Environment& environment,
                                       const SessionSettings& settings);

// Saves the model with its providers' parts compiled, as EPContext nodes.
void compile_model(const Environment& environment, const SessionSettings& settings,
                   const std::string& model_path, const std::string& output_path, bool embed);

}  // namespace ortbench::ort
