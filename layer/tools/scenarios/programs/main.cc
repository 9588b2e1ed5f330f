// Runs the one scenario that its argument names.

#include <cstdio>
#include <cstring>

#include "layer/tools/scenarios/programs/os.h"
#include "layer/tools/scenarios/programs/scenario.h"

namespace clguard::scenarios {
namespace {

const Registration* registrations = nullptr;
Destructor global;

int Run(const char* name) {
  ExposeLateCrashes();
  for (const Registration* it = registrations; it != nullptr; it = it->next) {
    if (std::strcmp(it->name, name) == 0) {
      it->run();
      return 0;
    }
  }
  std::fputs("Give the name of one of this program's scenarios:\n", stderr);
  for (const Registration* it = registrations; it != nullptr; it = it->next) {
    std::fprintf(stderr, "  %s\n", it->name);
  }
  return 2;
}

}  // namespace

Registration::Registration(const char* name, Action run)
    : name(name), run(run), next(registrations) {
  registrations = this;
}

void InGlobalDestructor(Action action) { global.action = action; }

}  // namespace clguard::scenarios

int main(int argc, char** argv) {
  return clguard::scenarios::Run(argc == 2 ? argv[1] : "");
}
