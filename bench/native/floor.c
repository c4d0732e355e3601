// floor LIBRARY MODEL RUNS: nanoseconds per run of mul_1.onnx, in a loop with no clock in it. It
// shares no code with the product. The figure is the median over batches of 1,000 runs, so that
// interrupts do not raise the floor.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// The places of these functions in ONNX Runtime's table, which only ever grows at its end.
enum {
  kCreateEnv = 3,
  kCreateSession = 7,
  kRun = 9,
  kCreateSessionOptions = 10,
  kSetIntraOpNumThreads = 24,
  kCreateRunOptions = 39,
  kCreateTensorAsOrtValue = 48,
  kGetTensorMutableData = 51,
  kGetAllocatorWithDefaultOptions = 78
};
enum { kBatch = 1000, kWarmUpBatches = 10, kFloat = 1, kErrorsOnly = 3 };

static void** table;
#define CALL(place, types, ...)                             \
  if (((void*(*)types)table[place])(__VA_ARGS__) != NULL) { \
    fprintf(stderr, "%s failed\n", #place);                 \
    return 1;                                               \
  }

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static int rising(const void* one, const void* other) {
  return (*(const double*)one > *(const double*)other) -
         (*(const double*)one < *(const double*)other);
}

int main(int count, char** arguments) {
  void* library = count == 4 ? dlopen(arguments[1], RTLD_NOW) : NULL;
  if (library == NULL) return 2;
  void** base = ((void** (*)(void))dlsym(library, "OrtGetApiBase"))();
  table = ((void** (*)(uint32_t))base[0])(17);

  void *environment, *options, *session, *run_options, *allocator, *input, *output = NULL;
  const int64_t shape[] = {3, 2};
  const char *input_name = "X", *output_name = "Y";
  float* values;
  CALL(kCreateEnv, (int, const char*, void**), kErrorsOnly, "floor", &environment)
  CALL(kCreateSessionOptions, (void**), &options)
  CALL(kSetIntraOpNumThreads, (void*, int), options, 1)
  CALL(kCreateSession, (void*, const char*, void*, void**), environment, arguments[2], options,
       &session)
  CALL(kCreateRunOptions, (void**), &run_options)
  CALL(kGetAllocatorWithDefaultOptions, (void**), &allocator)
  CALL(kCreateTensorAsOrtValue, (void*, const int64_t*, size_t, int, void**), allocator, shape, 2,
       kFloat, &input)
  CALL(kGetTensorMutableData, (void*, float**), input, &values)
  for (int i = 0; i < 6; ++i) values[i] = 0.5F;

  const long batches = atol(arguments[3]) / kBatch;
  double* times = calloc((size_t)batches, sizeof(double));
  for (long batch = -kWarmUpBatches; batch < batches; ++batch) {
    const double start = now_ns();
    for (int run = 0; run < kBatch; ++run) {
      CALL(kRun, (void*, void*, const char**, void**, size_t, const char**, size_t, void**),
           session, run_options, &input_name, &input, 1, &output_name, 1, &output)
    }
    if (batch >= 0) times[batch] = (now_ns() - start) / kBatch;
  }
  qsort(times, (size_t)batches, sizeof(double), rising);
  printf("%f\n", times[batches / 2]);
  return 0;
}
