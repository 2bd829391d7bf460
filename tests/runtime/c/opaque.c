// An opaque delegate, built on the loaded library's own functions. It takes node 0, and computes nothing.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define CALL(result, name, ...) ((result(*)())dlsym(tflite, #name))(__VA_ARGS__)

static void* tflite;

static int nothing() { return 0; }

static int prepare(void* context, void* delegate) {
  void* kernel = CALL(void*, TfLiteOperatorCreate, 51, "OpaqueKernel", 1);
  CALL(void, TfLiteOperatorSetInvoke, kernel, nothing);
  int nodes[] = {1, 0};
  return CALL(int, TfLiteOpaqueContextReplaceNodeSubsetsWithDelegateKernels, context, kernel, nodes, delegate);
}

void* tflite_plugin_create_delegate(char** keys, char** values) {
  tflite = dlopen(values[0], RTLD_NOW);
  struct {
    void *data, *prepare, *copy_from, *copy_to, *free_handle;
    long long flags;
  } builder = {.prepare = prepare, .flags = 1};
  return CALL(void*, TfLiteOpaqueDelegateCreate, &builder);
}

void tflite_plugin_destroy_delegate(void* delegate) { CALL(void, TfLiteOpaqueDelegateDelete, delegate); }
