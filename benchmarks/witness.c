/* Loaded into a job as a delegate that cannot be created. It holds the board's witness file until the job ends, and
 * writes down whether another job had it: evidence of double booking that owes nothing to the harness's own locks. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

void* tflite_plugin_create_delegate(void) {
  int file = open(getenv("WITNESS"), O_CREAT | O_WRONLY | O_APPEND, 0600);
  if (write(file, flock(file, LOCK_EX | LOCK_NB) ? "X" : ".", 1) != 1) abort();
  return NULL;
}

void tflite_plugin_destroy_delegate(void) {}
