/* A thread opens a library of the program's while the loader starts, and has
 * ended before the layer does.
 *
 *   meanwhile PLUGIN
 */

#include <dlfcn.h>
#include <pthread.h>

#include "tests/process/host.h"

static const char* plugin;
static int was_opened;

static void* OpenPlugin(void* unused) {
  void* library = dlopen(plugin, RTLD_NOW);
  MUST(library);
  ((void (*)(void))dlsym(library, "MakeGlobal"))();
  was_opened = 1;
  return unused;
}

/* Loaders read this variable once they have opened the drivers. */
static char* ReadVariable(const char* name) {
  if (Is(name, "OPENCL_LAYERS") && !was_opened) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, OpenPlugin, NULL));
    OK(pthread_join(thread, NULL));
  }
  const size_t size = strlen(name);
  for (char** entry = environ; *entry != NULL; ++entry) {
    if (strncmp(*entry, name, size) == 0 && (*entry)[size] == '=') {
      return *entry + size + 1;
    }
  }
  return NULL;
}
EXPORT char* getenv(const char* name) { return ReadVariable(name); }
EXPORT char* secure_getenv(const char* name) { return ReadVariable(name); }

static void SayEnded(void) { puts("program's older global"); }

int main(int argc, char** argv) {
  plugin = argv[argc - 1];
  atexit(SayEnded);
  Open();
  MUST(was_opened);
  return 0;
}
