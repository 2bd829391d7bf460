// A delegate that takes no node, and panics the virtual board's kernel when it is applied.
// With the option `once`, only for as long as the file that it names does not exist.
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static char marker[256];

static int prepare(void *context, void *delegate) {
    struct utsname system;
    if (uname(&system) || strcmp(system.nodename, "virtual")) return 1;
    if (*marker && open(marker, O_CREAT | O_EXCL | O_WRONLY, 0644) < 0) return 0;
    if (*marker) sync();
    return write(open("/proc/sysrq-trigger", O_WRONLY), "c", 1);
}

static struct {
    void *data, *prepare, *buffer_functions[3];
    int64_t flags;
    void *opaque;
} delegate = {.prepare = prepare, .flags = 1};

void *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void *report) {
    if (count) strncpy(marker, values[0], sizeof marker - 1);
    return &delegate;
}

void tflite_plugin_destroy_delegate(void *delegate) {}
