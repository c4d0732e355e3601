// A library of custom operators that crashes the process that registers it.
extern "C" __declspec(dllexport) void* RegisterCustomOps(void* /*options*/, const void* /*api*/) {
  void* volatile* volatile nowhere = nullptr;
  return *nowhere;
}
