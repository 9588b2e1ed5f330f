// Extension functions are looked up by name and then called directly, past the
// loader. So the layer hands out its own in their place.

#ifndef CLGUARD_LAYER_API_EXTENSIONS_H_
#define CLGUARD_LAYER_API_EXTENSIONS_H_

#include "layer/api/query_rules.h"

namespace clguard::api {

// What to give the program for the `function` that the lookup found.
void* WrapExtension(const char* name, void* function);

struct LookUp : Query {
  static void* Run(auto call, auto... args) {
    void* const function = call(args...);
    return function ? WrapExtension(At<-1>(args...), function) : nullptr;
  }
};

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_EXTENSIONS_H_
