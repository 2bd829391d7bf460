// Linked against libLiteRt.so, it adds the DMA-BUF tensor buffers that the wheels are built without.
// It maps the descriptor anew, so that only the right descriptor, size and offset give the right answers.
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>

int LiteRtCreateTensorBufferFromHostMemory(const void* type, void* address, size_t size, void* deallocator, void** buffer);

int LiteRtCreateTensorBufferFromDmaBufBuffer(const void* type, void* address, int fd, size_t size, size_t offset,
                                             void* deallocator, void** buffer) {
  if (!type || !buffer) return 1;
  void* imported = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
  if (imported == MAP_FAILED) return 3;
  fprintf(stderr, "imported a dma-buf of %zu bytes\n", size);
  return LiteRtCreateTensorBufferFromHostMemory(type, imported, size, deallocator, buffer);
}
