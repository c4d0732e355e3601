// How a model is to be loaded and run.
#pragma once

#include <string>
#include <vector>

#include "engines/onnxruntime/provider.hpp"

namespace ortbench::ort {

struct SessionSettings {
  int threads = 0;  // 0 leaves the choice to ONNX Runtime
  int inter_threads = 0;
  ExecutionMode execution_mode = ExecutionMode::kSequential;
  Optimization optimization = Optimization::kAll;
  bool arena = true;
  bool memory_pattern = true;
  bool shares_pool = false;  // use the environment's global thread pool
  Pairs config;
  Pairs run_config;
  std::vector<std::string> custom_op_libraries;
  bool extension_ops = false;
  std::vector<ProviderSettings> providers;  // in order of preference; the CPU takes the rest
  Sizes dims_by_name;
  Sizes dims_by_denotation;
  std::string profile_prefix;   // empty for no profile
  std::string optimized_model;  // where to save the optimised model; empty to skip it
  bool from_memory = false;     // read the file ourselves and pass its bytes
};

Handle<OrtSessionOptions> make_options(const Environment& environment,
                                       const SessionSettings& settings);

// Saves a copy of the model in which the providers' subgraphs are compiled into EPContext nodes.
void compile_model(const Environment& environment, const SessionSettings& settings,
                   const std::string& model_path, const std::string& output_path, bool embed);

}  // namespace ortbench::ort
