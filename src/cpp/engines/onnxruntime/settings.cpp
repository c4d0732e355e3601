#include "engines/onnxruntime/settings.hpp"

namespace ortbench::ort {

using platform::native_path;

Handle<OrtSessionOptions> make_options(const Environment& environment,
                                       const SessionSettings& settings) {
  auto owned = create<OrtSessionOptions>(api().CreateSessionOptions);
  OrtSessionOptions* options = owned.get();
  check(api().SetIntraOpNumThreads(options, settings.threads));
  check(api().SetInterOpNumThreads(options, settings.inter_threads));
  check(api().SetSessionExecutionMode(options, settings.execution_mode));
  check(api().SetSessionGraphOptimizationLevel(options, settings.optimization));
  if (settings.shares_pool) check(api().DisablePerSessionThreads(options));
  if (!settings.arena) check(api().DisableCpuMemArena(options));
  if (!settings.memory_pattern) check(api().DisableMemPattern(options));
  for (const auto& [key, value] : settings.config) {
    check(api().AddSessionConfigEntry(options, key.c_str(), value.c_str()));
  }
  for (const std::string& library : settings.custom_op_libraries) {
    check(api().RegisterCustomOpsLibrary_V2(options, native_path(library).c_str()));
  }
  if (settings.extension_ops) check(api().EnableOrtCustomOps(options));
  for (const auto& [name, size] : settings.dims_by_name) {
    check(api().AddFreeDimensionOverrideByName(options, name.c_str(), size));
  }
  for (const auto& [denotation, size] : settings.dims_by_denotation) {
    check(api().AddFreeDimensionOverride(options, denotation.c_str(), size));
  }
  if (!settings.profile_prefix.empty()) {
    check(api().EnableProfiling(options, native_path(settings.profile_prefix).c_str()));
  }
  if (!settings.optimized_model.empty()) {
    check(api().SetOptimizedModelFilePath(options, native_path(settings.optimized_model).c_str()));
  }
  // Providers are added last, because a provider may read the entries above when it is added.
  for (const ProviderSettings& provider : settings.providers) {
    append_provider(environment, options, provider);
  }
  return owned;
}

void compile_model(const Environment& environment, const SessionSettings& settings,
                   const std::string& model_path, const std::string& output_path, bool embed) {
  const CompileApi compiler = compile_api();
  const auto options = make_options(environment, settings);
  const std::unique_ptr<Compilation, decltype(compiler.ReleaseModelCompilationOptions)> job(
      get<Compilation*>(compiler.CreateModelCompilationOptionsFromSessionOptions,
                        environment.handle(), options.get()),
      compiler.ReleaseModelCompilationOptions);
  const auto input = native_path(model_path);
  const auto output = native_path(output_path);
  check(compiler.ModelCompilationOptions_SetInputModelPath(job.get(), input.c_str()));
  check(compiler.ModelCompilationOptions_SetOutputModelPath(job.get(), output.c_str()));
  check(compiler.ModelCompilationOptions_SetEpContextEmbedMode(job.get(), embed));
  check(compiler.CompileModel(environment.handle(), job.get()));
}

}  // namespace ortbench::ort
