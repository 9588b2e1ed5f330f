/* clguard's C interface, for programs that bundle the layer.
 *
 * A program that sets OPENCL_LAYERS needs none of this. With it, a program can
 * start the layer itself, finish OpenCL work at a moment of its own choice,
 * and ask what the layer has seen.
 *
 * Every function may be called from any thread, except where it says so. Only
 * integers, pointers and UTF-8 strings cross the interface. If the process
 * holds several copies of the library, the first one started guards OpenCL and
 * the others pass their calls to it.
 *
 * Example:
 *
 *   int main(void) {
 *     if (clguard_enable() != CLGUARD_OK) {
 *       fprintf(stderr, "running unguarded: %s\n", clguard_last_error());
 *     }
 *     run_opencl_work();
 *     assert(clguard_live_count(NULL) <= 0);
 *   }
 */

#ifndef CLGUARD_CLGUARD_H_
#define CLGUARD_CLGUARD_H_

#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define CLGUARD_API __attribute__((visibility("default")))
#elif defined(CLGUARD_BUILDING)
#define CLGUARD_API __declspec(dllexport)
#else
#define CLGUARD_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Results. After any but CLGUARD_OK, clguard_last_error() names the cause. */
enum {
  CLGUARD_OK = 0,
  CLGUARD_INACTIVE = -1,         /* The layer is not guarding this process. */
  CLGUARD_INVALID_ARGUMENT = -2, /* An unknown name or a bad value. */
  CLGUARD_TOO_LATE = -3,         /* Only possible before the layer starts. */
  CLGUARD_UNFINISHED = -4,       /* Some OpenCL work was not waited for. */
  CLGUARD_OUT_OF_MEMORY = -5
};

/* The library's version, such as "1.2.3". */
CLGUARD_API const char* clguard_version(void);

/* Why this thread's last failed clguard_ call failed, or "". The text lasts
 * until the thread's next clguard_ call. */
CLGUARD_API const char* clguard_last_error(void);

/* Starts the program's OpenCL loader with the layer in the path of its calls,
 * on Linux even if it has no layer support. Call it before the first OpenCL
 * call, while no other thread reads or changes the environment: OPENCL_LAYERS
 * is changed for the length of the call and then put back. Returns CLGUARD_OK
 * if the layer is active, else CLGUARD_INACTIVE, and OpenCL still works. */
CLGUARD_API int clguard_enable(void);

/* 1 if OpenCL calls pass through the layer. 0 if they do not, or if the process
 * has a loader or a driver whose calls would pass it by. */
CLGUARD_API int clguard_is_active(void);

/* Sets a setting by its name without the prefix, such as ("timeout", "5s").
 * It replaces the value from the environment. "mode", "hooks", "host_memory",
 * "validate" and "late_calls" return CLGUARD_TOO_LATE once the layer is active.
 * So does "journal", unless clguard_enable started the layer or there is a
 * journal. */
CLGUARD_API int clguard_set_option(const char* name, const char* value);

/* Turns on the checks of `clguard test`, but for settings that the environment
 * gives. Call it before clguard_enable(). Later it sets those that can still
 * change, and returns CLGUARD_TOO_LATE if that is not all. */
CLGUARD_API int clguard_use_test_settings(void);

/* Waits, for at most the time budget, until all enqueued commands, builds and
 * callbacks have finished, except those that an unset user event holds back.
 * Other threads' OpenCL calls pause meanwhile. Not for use inside a callback.
 */
CLGUARD_API int clguard_drain(void);

/* Drains, then frees every OpenCL object in the process, children first, and
 * waits for their destructor callbacks. A later release of one succeeds
 * silently and any other use gets an error. New objects can be made afterwards,
 * and it may be called again. */
CLGUARD_API int clguard_shutdown(void);

/* How many objects the program has made and not released: of one kind, such as
 * "buffer", or of all kinds if `kind` is null. Negative: one of the results. */
CLGUARD_API int64_t clguard_live_count(const char* kind);

/* How many findings there were, repeats included: of one kind, such as
 * "double-release", or of all if `kind` is null. Negative: one of the results.
 */
CLGUARD_API int64_t clguard_finding_count(const char* kind);

/* Writes the JSON report as it stands into `buffer`, like snprintf: returns
 * its full length without the terminator. Negative: one of the results. */
CLGUARD_API int64_t clguard_report(char* buffer, size_t size);

/* Receives a finding's kind and its message, which last until it returns. */
typedef void (*clguard_finding_callback)(const char* kind, const char* message,
                                         void* user_data);

/* Calls `callback` for each new finding, on the thread that caused it, as well
 * as logging it. Null removes it. It is not called once the process has begun
 * to exit, when the program's log may be gone. */
CLGUARD_API void clguard_set_finding_callback(clguard_finding_callback callback,
                                              void* user_data);

/* Opens a scope, such as one test, and returns its number. Negative: one of the
 * results. A finding, a new object, a retain or a mapping, on any thread,
 * belongs to the newest scope that is open at the time. Scopes may end in any
 * order.
 *
 *   int64_t scope = clguard_scope_begin();
 *   run_one_test();
 *   int failed = clguard_scope_end(scope, print_finding, NULL) != 0;
 */
CLGUARD_API int64_t clguard_scope_begin(void);

/* Ends a scope. Calls `callback`, unless it is null, for each distinct finding
 * of the scope's, and with the kind "leak" for what the scope has left alive.
 * Returns how many calls that is. Negative: one of the results.
 *
 * Notices and suppressed findings are left out. What is left alive is not
 * logged or counted, and no other scope answers for it. If there is any while a
 * callback is pending, this first does what clguard_drain() does. */
CLGUARD_API int64_t clguard_scope_end(int64_t scope,
                                      clguard_finding_callback callback,
                                      void* user_data);

#ifdef __cplusplus
}
#endif

#endif /* CLGUARD_CLGUARD_H_ */
