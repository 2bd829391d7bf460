// XNNPACK's interface as TFLite 2.17 has it. The package that gives the tests TFLite's other headers lacks this one.
#pragma once
#include "tensorflow/lite/c/common.h"

#define TFLITE_XNNPACK_DELEGATE_FLAG_QS8 1
#define TFLITE_XNNPACK_DELEGATE_FLAG_QU8 2

typedef struct {
  int32_t num_threads;
  uint32_t flags;
  void* weights_cache;
  bool handle_variable_ops;
  const char* weight_cache_file_path;
} TfLiteXNNPackDelegateOptions;

#ifdef __cplusplus
extern "C" {
#endif
TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault(void);
TfLiteDelegate* TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions* options);
void TfLiteXNNPackDelegateDelete(TfLiteDelegate* delegate);
#ifdef __cplusplus
}
#endif
