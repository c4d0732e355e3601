// A custom-op library with one operator, org.example.Sparkle, which doubles four floats.
// Each run leaks the number of bytes in the environment variable SPARKLE_LEAK.
#include <onnxruntime_c_api.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

const OrtApi* api = nullptr;

void compute(void* /*kernel*/, OrtKernelContext* context) {
  if (const char* leak = getenv("SPARKLE_LEAK")) {
    const std::size_t bytes = strtoul(leak, nullptr, 10);
    memset(malloc(bytes), 1, bytes);
  }
  const std::int64_t size = 4;
  const OrtValue* input = nullptr;
  OrtValue* output = nullptr;
  void* from = nullptr;
  void* to = nullptr;
  if (api->KernelContext_GetInput(context, 0, &input) ||
      api->KernelContext_GetOutput(context, 0, &size, 1, &output) ||
      api->GetTensorMutableData(const_cast<OrtValue*>(input), &from) ||
      api->GetTensorMutableData(output, &to)) {
    abort();
  }
  for (int i = 0; i < size; ++i) static_cast<float*>(to)[i] = 2 * static_cast<float*>(from)[i];
}

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  api = base->GetApi(17);
  static OrtCustomOp op{};
  op.version = 8;
  op.GetInputCharacteristic =
      op.GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
  op.CreateKernel = [](const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*) -> void* {
    return &op;
  };
  op.KernelDestroy = [](void*) {};
  op.KernelCompute = compute;
  op.GetName = [](const OrtCustomOp*) { return "Sparkle"; };
  op.GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](const OrtCustomOp*) -> size_t { return 1; };
  op.GetInputType = op.GetOutputType = [](const OrtCustomOp*, size_t) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  };
  OrtCustomOpDomain* domain = nullptr;
  if (OrtStatus* failure = api->CreateCustomOpDomain("org.example", &domain)) return failure;
  if (OrtStatus* failure = api->CustomOpDomain_Add(domain, &op)) return failure;
  return api->AddCustomOpDomain(options, domain);
}
