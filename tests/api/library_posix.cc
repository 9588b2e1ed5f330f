#include <dlfcn.h>

#include "tests/api/child.h"

namespace clguard::test {

void* LibraryFunction(const std::string& path, const char* name) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

void* LoaderFunction(const char* name) {
  return LibraryFunction("libOpenCL.so.1", name);
}

}  // namespace clguard::test
