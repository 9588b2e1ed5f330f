/* Does the steps that its arguments name. The tests find the lines that an
 * explanation should name by the marks in their comments. */

#define _GNU_SOURCE
#include <CL/cl.h>
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static const char* source =
    "kernel void relax(global int* a, int n, global int* b) { /* SECRET */ }";

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_mem buffer;
static cl_event gate;
static cl_event gated;
static char data[64] = "SECRET";

static void list(void) {
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS) exit(3);
}

static void start(void) {
  list();
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, 0, NULL);
  buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 64, data, NULL);
  program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 0, NULL, "", NULL, NULL);
  kernel = clCreateKernel(program, "relax", NULL);
}

static void unnamed(void) { clCreateKernelsInProgram(program, 1, &kernel, 0); }

static void unordered(void) {
  queue = clCreateCommandQueue(context, device,
                               CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
}

static void launch_with(cl_event* event) {
  const int number = 1;
  cl_mem other = clCreateBuffer(context, 0, 64, NULL, NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clSetKernelArg(kernel, 1, sizeof number, &number);
  clSetKernelArg(kernel, 2, sizeof other, &other);
  clEnqueueTask(queue, kernel, 0, NULL, event); /* @launch */
  clReleaseMemObject(other);                    /* @release */
}

static void launch(void) { launch_with(NULL); }

static void launch_and_wait(void) {
  cl_event done;
  launch_with(&done);
  clWaitForEvents(1, &done);
}

static void finish(void) { clFinish(queue); /* @finish */ }

static void bad_read(void) {
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 64, (void*)8, 0, NULL, NULL);
}

static void crash(void) { raise(SIGSEGV); }
static void die(void) { raise(SIGKILL); }
static void quit(void) { _exit(0); }
static void crash_at_exit(void) { atexit(crash); }

static void CL_CALLBACK on_end(cl_mem ended, void* nothing) {
  (void)ended, (void)nothing;
  crash();
}

static void bad_callback(void) {
  clSetMemObjectDestructorCallback(buffer, on_end, NULL);
  clReleaseMemObject(buffer); /* @last-release */
}

static void shut(void) {
  gate = clCreateUserEvent(context, NULL);              /* @gate */
  clEnqueueMarkerWithWaitList(queue, 1, &gate, &gated); /* @marker */
  clFlush(queue);
}

static void open_gate(void) { clSetUserEventStatus(gate, CL_COMPLETE); }

static void* read_back(void* none) {
  clEnqueueReadBuffer(queue, buffer, 1, 0, 64, data, 0, NULL, NULL); /* @read */
  return none;
}

static void hang(void) { read_back(NULL); }

static void thread_hangs(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, read_back, NULL);
}

/* Through a second queue, and more commands than the journal keeps. */
static void other_queue(void) {
  queue = clCreateCommandQueue(context, device, 0, NULL);
}

static void far_hang(void) {
  other_queue();
  clEnqueueMarkerWithWaitList(queue, 1, &gated, NULL);
  for (int i = 0; i < 100; ++i) launch();
  finish();
}

static void fail_map(void) {
  clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 65, 0, NULL, NULL,
                     NULL);
}

static cl_mem grow(size_t size) {
  return clCreateBuffer(context, 0, size, NULL, NULL); /* @grow */
}

/* Fills the device by two paths to one line, and then tidies up. */
static void exhaust(void) {
  static cl_mem cache[4096];
  int count = 0;
  clCreateBuffer(context, 0, 1 << 20, NULL, NULL);
  for (int i = 0; i < 5000; ++i) clReleaseMemObject(grow(4096));
  while (count < 100) cache[count++] = grow(4096);
  while (count < 4096 && (cache[count] = grow(4096)) != NULL) ++count;
  while (count > 0) clReleaseMemObject(cache[--count]);
}

static void recover(void) { grow(4096); }

static void usm(void) {
  void* (*allocate)(cl_context, void*, size_t, cl_uint, cl_int*);
  cl_int (*release)(cl_context, void*);
  *(void**)&allocate =
      clGetExtensionFunctionAddressForPlatform(platform, "clHostMemAllocINTEL");
  *(void**)&release =
      clGetExtensionFunctionAddressForPlatform(platform, "clMemFreeINTEL");
  allocate(context, NULL, 2048, 0, NULL); /* @usm */
  release(context, allocate(context, NULL, 8192, 0, NULL));
}

static void many_calls(void) {
  for (int i = 0; i < 500; ++i) {
    clRetainKernel(kernel);
    clReleaseKernel(kernel);
  }
  for (int i = 0; i < 1000; ++i) clFlush(queue);
  clSetKernelArg(kernel, 9, 0, NULL); /* @bad-index */
}

/* The frames of this one differ in size from call to call. */
static void flush_under(size_t size) {
  memset(alloca(size), 0x55, size);
  clFlush(queue); /* @varying */
}

static void varying(void) {
  for (size_t size = 1 << 20; size != 0; size /= 2) flush_under(size);
}

static void* flush(void* none) {
  clFlush(queue);
  return none;
}

/* A call that needs little stack, in the layer or in a driver. */
static void count(void) {
  clRetainContext(context);
  clReleaseContext(context);
}

/* Elsewhere, since the journal remembers callers. */
static void count_again(void) { clRetainContext(context); }

enum { kPage = 4096, kScantRoom = 2048, kThreadStack = 256 * 1024 };

/* A guard page lies below it. */
static char* new_stack(size_t size) {
  char* const start = mmap(NULL, kPage + size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(start, kPage, PROT_NONE);
  return start + kPage;
}

static void small_fiber(void) {
  ucontext_t back;
  ucontext_t fiber;
  count();
  getcontext(&fiber);
  fiber.uc_stack.ss_sp = new_stack(kScantRoom);
  fiber.uc_stack.ss_size = kScantRoom;
  fiber.uc_link = &back;
  makecontext(&fiber, count_again, 0);
  swapcontext(&back, &fiber);
}

static void* count_near(void* lowest) {
  count();
  const size_t left = (size_t)((char*)&lowest - (char*)lowest);
  char* volatile filler = alloca(left - kScantRoom);
  count_again();
  (void)filler;
  return NULL;
}

static void full_stack(void) {
  char* const stack = new_stack(kThreadStack);
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, kThreadStack);
  if (pthread_create(&thread, &attributes, count_near, stack) != 0) exit(4);
  pthread_join(thread, NULL);
}

static void short_threads(void) {
  for (int i = 0; i < 300; ++i) {
    pthread_t thread;
    pthread_create(&thread, NULL, flush, NULL);
    pthread_join(thread, NULL);
  }
}

static void ask_device(void) {
  clGetDeviceInfo(device, CL_DEVICE_NAME, 0, 0, 0);
}

/* The child does the steps that follow, and the parent none. */
static void child(void) {
  const pid_t made = fork();
  if (made == 0) return;
  waitpid(made, NULL, 0);
  exit(0);
}

/* The reverse, with a child that lives until its input ends. */
static void idle_child(void) {
  if (fork() == 0) _exit(getchar() != EOF);
}

static void await_input(void) {
  printf("%d\n", getpid());
  fflush(stdout);
  getchar();
}

static void close_stderr(void) { close(STDERR_FILENO); }

static void* c_api(const char* name) {
  return dlsym(dlopen(getenv("LAYER"), RTLD_NOW), name);
}

static void enable(void) {
  int (*function)(void);
  *(void**)&function = c_api("clguard_enable");
  if (function() != 0) exit(4);
}

static void set_journal(const char* path) {
  int (*function)(const char*, const char*);
  *(void**)&function = c_api("clguard_set_option");
  printf("%d\n", function("journal", path));
  fflush(stdout);
}

static void journal_on(void) { set_journal("j"); }
static void journal_off(void) { set_journal("off"); }

#define STEP(name) \
  { #name, name }

int main(int word_count, char** words) {
  static const struct {
    const char* name;
    void (*run)(void);
  } steps[] = {STEP(list),         STEP(start),        STEP(unnamed),
               STEP(unordered),    STEP(launch),       STEP(launch_and_wait),
               STEP(finish),       STEP(bad_read),     STEP(crash),
               STEP(die),          STEP(quit),         STEP(crash_at_exit),
               STEP(bad_callback), STEP(shut),         STEP(open_gate),
               STEP(hang),         STEP(thread_hangs), STEP(far_hang),
               STEP(exhaust),      STEP(recover),      STEP(usm),
               STEP(many_calls),   STEP(varying),      STEP(short_threads),
               STEP(ask_device),   STEP(child),        STEP(idle_child),
               STEP(await_input),  STEP(close_stderr), STEP(enable),
               STEP(journal_on),   STEP(journal_off),  STEP(small_fiber),
               STEP(full_stack),   STEP(other_queue),  STEP(fail_map)};
  for (int word = 1; word < word_count; ++word) {
    size_t at = 0;
    while (strcmp(steps[at].name, words[word]) != 0) {
      if (++at == sizeof steps / sizeof *steps) return 5;
    }
    steps[at].run();
  }
  return 0;
}
