// What PoCL 6.0 takes for granted and Windows lacks. It comes before each of
// PoCL's files.

#ifndef TESTS_WINDOWS_REAL_POSIX_H_
#define TESTS_WINDOWS_REAL_POSIX_H_

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <windows.h>
// This needs windows.h first.
#include <intrin.h>

// PoCL has names of its own that are spelt like these.
#undef ERROR
#undef OUT

#define S_ISLNK(mode) 0

// A build with no compiler starts no program and opens no kernel, so these are
// only ever compiled.
#define HAVE_VFORK
#define vfork() (errno = ENOSYS, -1)
#define pipe(ends) vfork()
#define waitpid(...) vfork()
#define WIFEXITED(status) 0
#define WIFSIGNALED WIFEXITED
#define WEXITSTATUS WIFEXITED
#define WTERMSIG WIFEXITED
#define HAVE_DLFCN_H
#define dlopen(...) NULL
#define dlsym(...) NULL
#define dlclose(library) 0
#define dlerror() "this build opens no library"

#endif  // TESTS_WINDOWS_REAL_POSIX_H_
