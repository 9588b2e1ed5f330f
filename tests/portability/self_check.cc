// Runs the exit list's self-check on whatever C library it is linked with, and
// prints "holds" or "declines". Either way the process must then exit with its
// handlers run once each, in order.

#include <dlfcn.h>
#include <stdio.h>

#include "layer/platform/exit/linux/exit_list.h"

using clguard::platform::ExitList;

namespace {

ExitList* list;
ExitList::Entry taken;
char driver_module;

void Say(void* text, int /*status*/) { puts(static_cast<const char*>(text)); }

void RunTaken(void* /*argument*/, int /*status*/) { list->Run(taken); }

struct DriverEntry final : ExitList::Taker {
  bool Offer(const ExitList::Entry& entry) override {
    if (entry.module == &driver_module) taken = entry;
    return entry.module == &driver_module;
  }
};

}  // namespace

int main() {
  const auto add = reinterpret_cast<ExitList::RegisterFunction>(
      dlsym(RTLD_DEFAULT, "__cxa_atexit"));
  static ExitList exit_list(add, reinterpret_cast<ExitList::FinalizeFunction>(
                                     dlsym(RTLD_DEFAULT, "__cxa_finalize")));
  list = &exit_list;
  const char* const fault = list->Open();
  puts(fault == nullptr ? "holds" : "declines");

  if (fault == nullptr) add(RunTaken, nullptr, nullptr);
  add(Say, const_cast<char*>("program"), nullptr);
  add(Say, const_cast<char*>("driver"), &driver_module);
  if (DriverEntry taker; fault == nullptr) list->Take(taker);
  return 0;
}
