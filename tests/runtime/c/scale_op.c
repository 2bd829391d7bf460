// A custom op with state: it multiplies by the number that its options spell.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tflite.h"

static void* init(TfLiteContext* context, const char* options, size_t length) {
  char text[16] = {0};
  float* factor = malloc(sizeof *factor);
  *factor = atof(memcpy(text, options, length));
  return factor;
}

static void release(TfLiteContext* context, void* factor) {
  printf("freed %g\n", *(float*)factor);
  free(factor);
}

static TfLiteStatus invoke(TfLiteContext* context, TfLiteNode* node) {
  const TfLiteTensor* input = &context->tensors[node->inputs->data[0]];
  float *x = input->data, *y = context->tensors[node->outputs->data[0]].data;
  for (size_t i = 0; i < input->bytes / sizeof *x; i++) y[i] = x[i] * *(float*)node->user_data;
  return kTfLiteOk;
}

const TfLiteRegistration* Register_SCALE(void) {
  static const TfLiteRegistration registration = {.init = init, .free = release, .invoke = invoke};
  return &registration;
}

const TfLiteRegistration* Register_NOTHING(void) { return NULL; }

// The names that a C++ compiler gives to Global(), my::ops::Nested() and tflite::ops::custom::Register_GUIDE().
const TfLiteRegistration* _Z6Globalv(void) { return Register_SCALE(); }
const TfLiteRegistration* _ZN2my3ops6NestedEv(void) { return Register_SCALE(); }
const TfLiteRegistration* _ZN6tflite3ops6custom14Register_GUIDEEv(void) { return Register_SCALE(); }
