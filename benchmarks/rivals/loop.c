// loop MODEL INPUT SECONDS: prints the milliseconds of each invoke of a one-input model under XNNPACK, on one thread.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void *TfLiteModelCreateFromFile(const char *path);
void *TfLiteXNNPackDelegateCreate(const void *options);
void *TfLiteInterpreterOptionsCreate(void);
void TfLiteInterpreterOptionsAddDelegate(void *options, void *delegate);
void *TfLiteInterpreterCreate(void *model, void *options);
int TfLiteInterpreterAllocateTensors(void *interpreter);
void *TfLiteInterpreterGetInputTensor(void *interpreter, int index);
size_t TfLiteTensorByteSize(void *tensor);
int TfLiteTensorCopyFromBuffer(void *tensor, const void *data, size_t size);
int TfLiteInterpreterInvoke(void *interpreter);

enum { WARM_UP_MS = 50, MAX_RUNS = 100000 };

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    void *options = TfLiteInterpreterOptionsCreate();
    TfLiteInterpreterOptionsAddDelegate(options, TfLiteXNNPackDelegateCreate(NULL));
    void *interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(argv[1]), options);
    if (!interpreter || TfLiteInterpreterAllocateTensors(interpreter)) return 1;

    void *tensor = TfLiteInterpreterGetInputTensor(interpreter, 0);
    size_t size = TfLiteTensorByteSize(tensor);
    void *input = malloc(size);
    FILE *file = fopen(argv[2], "rb");
    if (!file || fread(input, 1, size, file) != size) return 1;

    static double taken_ms[MAX_RUNS];
    int runs = 0;
    double warm = now_ms() + WARM_UP_MS, end = warm + atof(argv[3]) * 1e3;
    while (runs == 0 || (runs < MAX_RUNS && now_ms() < end)) {
        TfLiteTensorCopyFromBuffer(tensor, input, size);
        double began = now_ms();
        if (TfLiteInterpreterInvoke(interpreter)) return 1;
        if (began > warm) taken_ms[runs++] = now_ms() - began;
    }
    for (int run = 0; run < runs; run++) printf("%f\n", taken_ms[run]);
    return 0;
}
