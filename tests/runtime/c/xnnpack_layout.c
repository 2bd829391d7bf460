// XNNPACK's options as each release lays them out. MINOR is TFLite's minor version.
#include <stdbool.h>
#include <stdint.h>

#ifndef DEFAULT_FLAGS
#define DEFAULT_FLAGS 0x41
#endif

typedef struct {
  int32_t num_threads;
#if MINOR >= 20
  uint32_t runtime_flags;
#endif
  uint32_t flags;
  void* weights_cache;
#if MINOR >= 13
  bool handle_variable_ops;
#endif
#if MINOR >= 17
  const char* weight_cache_file_path;
#endif
#if MINOR >= 20
  int weight_cache_file_descriptor;
  void* weight_cache_provider;
  bool weight_cache_lock_memory;
#endif
} Options;

static Options seen;

Options TfLiteXNNPackDelegateOptionsDefault(void) {
  Options options = {.flags = DEFAULT_FLAGS};
#if MINOR >= 20
  options.weight_cache_file_descriptor = -1;
#endif
  return options;
}

void* TfLiteXNNPackDelegateCreate(const Options* options) {
  seen = *options;
#if MINOR >= 20
  if (seen.weight_cache_file_descriptor != -1) return 0;
#endif
  return seen.weights_cache ? 0 : &seen;
}

void TfLiteXNNPackDelegateDelete(void* delegate) {}
int TfLiteXNNPackDelegateGetFlags(void* delegate) { return seen.flags; }
#if MINOR >= 20
int runtime_flags_seen(void) { return seen.runtime_flags; }
#else
int runtime_flags_seen(void) { return 0; }
#endif
int threads_seen(void) { return seen.num_threads; }
