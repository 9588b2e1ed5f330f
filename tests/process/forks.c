/* One thread forks while another is at work. No child may hang.
 *
 *   forks WORK PLUGIN    forks whenever that work walks the list of modules
 *   forks exit-list      forks while the layer moves its exit handler
 *   forks own-lock ICD   a fork handler waits for the thread that is at work
 *   forks stuck START    the program's own thread has the list of modules
 */

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "tests/process/host.h"

typedef int (*Visitor)(struct dl_phdr_info*, size_t, void*);

static int (*libc_walk)(Visitor, void*);
static _Thread_local int walks_to_prolong;
static atomic_int walking, done, laps;
static pthread_mutex_t own_lock = PTHREAD_MUTEX_INITIALIZER;
static Session session;
static cl_program program;
static const char *work, *plugin;

static int Linger(struct dl_phdr_info* info, size_t size, void* data) {
  (void)info, (void)size, (void)data;
  walking = 1;
  for (int i = 0; walking && i < 100; ++i) usleep(100);
  usleep(10000);
  return 1;
}

/* Holds glibc's lock for long enough that the fork is sure to meet it. */
EXPORT int dl_iterate_phdr(Visitor visit, void* data) {
  if (libc_walk == NULL) libc_walk = dlsym(RTLD_NEXT, "dl_iterate_phdr");
  if (walks_to_prolong > 0) {
    --walks_to_prolong;
    libc_walk(Linger, NULL);
  }
  return libc_walk(visit, data);
}

static void LoadNewLibrary(void) {
  MUST(dlopen("libBrokenLocale.so.1", RTLD_NOW));
}

static void OpenLoadedLibrary(void) { MUST(dlopen("libc.so.6", RTLD_NOW)); }

static void Nothing(void) {}

static void ForkAndExit(void (*in_child)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    in_child();
    exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  MUST(status == 0);
}

static void CL_CALLBACK Ignore(cl_event event, cl_int status, void* data) {
  (void)event, (void)status, (void)data;
}

static void SetCallback(void(CL_CALLBACK* callback)(cl_event, cl_int, void*)) {
  cl_event event = clCreateUserEvent(session.context, NULL);
  OK(clSetEventCallback(event, CL_COMPLETE, callback, NULL));
  OK(clSetUserEventStatus(event, CL_COMPLETE));
  OK(clReleaseEvent(event));
}

static void Rebuild(void) {
  OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
}

static void* WorkOnce(void* library) {
  walks_to_prolong = 12;
  if (Is(work, "callback")) SetCallback(Ignore);
  if (Is(work, "plugin")) SetCallback(dlsym(library, "IgnoreEvent"));
  if (Is(work, "build")) Rebuild();
  if (Is(work, "dlopen")) OpenLoadedLibrary();
  if (Is(work, "finding")) {
    OK(clReleaseProgram(program));
    OK(clReleaseProgram(program));
  }
  walks_to_prolong = 0;
  done = 1;
  return NULL;
}

static void ForkDuringWalks(void) {
  pthread_t thread;
  OK(pthread_create(&thread, NULL, WorkOnce, dlopen(plugin, RTLD_NOW)));
  for (; !done; usleep(100)) {
    if (atomic_exchange(&walking, 0)) ForkAndExit(LoadNewLibrary);
  }
  OK(pthread_join(thread, NULL));
}

static void Lock(void) { OK(pthread_mutex_lock(&own_lock)); }
static void Unlock(void) { OK(pthread_mutex_unlock(&own_lock)); }

static void* KeepBuilding(void* unused) {
  for (; !done; ++laps) {
    Lock();
    if (Is(work, "own-lock")) {
      usleep(2000);
      Rebuild();
    } else if (laps < 100000) {
      atexit(Nothing);
    }
    Unlock();
    Is(work, "own-lock") ? (void)usleep(200) : Rebuild();
  }
  return unused;
}

static void ForkDuringBuilds(int forks) {
  pthread_t thread;
  OK(pthread_create(&thread, NULL, KeepBuilding, NULL));
  for (int i = 0; i < forks; ++i) {
    for (const int lap = laps; laps == lap;) usleep(100);
    ForkAndExit(Nothing);
  }
  done = 1;
  OK(pthread_join(thread, NULL));
}

static int StayUntilDone(struct dl_phdr_info* info, size_t size, void* data) {
  (void)info, (void)size, (void)data;
  for (walking = 1; !done;) usleep(100);
  return 1;
}

static void* HoldTheList(void* unused) {
  dl_iterate_phdr(StayUntilDone, NULL);
  return unused;
}

static void ForkUnderOwnWalk(void (*in_child)(void)) {
  pthread_t thread;
  OK(pthread_create(&thread, NULL, HoldTheList, NULL));
  while (!walking) usleep(100);
  ForkAndExit(in_child);
  done = 1;
  OK(pthread_join(thread, NULL));
}

int main(int argc, char** argv) {
  work = argv[1];
  plugin = argv[argc - 1];
  alarm(120);
  /* It must run after the layer's handler, and before the driver's. */
  if (Is(work, "own-lock")) MUST(dlopen(argv[2], RTLD_NOW));
  OK(pthread_atfork(Lock, Unlock, Unlock));
  if (Is(work, "stuck")) {
    cl_uint count = 0;
    if (Is(argv[2], "platforms")) OK(clGetPlatformIDs(0, NULL, &count));
    if (Is(argv[2], "context")) session = Open();
    ForkUnderOwnWalk(Is(argv[2], "nothing") ? OpenLoadedLibrary : Nothing);
    return 0;
  }
  if (!Is(work, "dlopen")) {
    session = Open();
    program = Build(&session);
  }
  if (Is(work, "exit-list")) {
    ForkDuringBuilds(300);
  } else if (Is(work, "own-lock")) {
    ForkDuringBuilds(10);
  } else {
    ForkDuringWalks();
  }
  return 0;
}
