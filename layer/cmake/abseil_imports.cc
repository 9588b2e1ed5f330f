// Three names that Abseil's archives import, which the linker's --wrap sends
// here.

#include <cstdio>
#include <limits>

extern "C" {

// Debian compiles the archives for programs. Their code reaches this variable
// at a fixed distance, so like a program the library needs a copy of it.
extern std::FILE* __real_stderr;
std::FILE* __wrap_stderr = __real_stderr;

// All that they need of libm, for a parser that the layer does not call.
double __wrap_nan(const char* /*payload*/) {
  return std::numeric_limits<double>::quiet_NaN();
}
float __wrap_nanf(const char* /*payload*/) {
  return std::numeric_limits<float>::quiet_NaN();
}

}  // extern "C"
