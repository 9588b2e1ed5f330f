// How a scenario is declared, how it reports, and how it gets code to run at
// exit. Nothing here needs OpenCL. catalog.cc says what each scenario must
// print.

#ifndef CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_SCENARIO_H_
#define CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_SCENARIO_H_

#include <atomic>

namespace clguard::scenarios {

using Action = void (*)();

// A node of the list that main searches. Use SCENARIO.
struct Registration {
  Registration(const char* name, Action run);

  const char* name;
  Action run;
  const Registration* next;
};

#define SCENARIO_PASTE(a, b) a##b
#define SCENARIO_AT(name, id)                           \
  void SCENARIO_PASTE(Run, id)();                       \
  const Registration SCENARIO_PASTE(kRegistration, id)( \
      name, SCENARIO_PASTE(Run, id));                   \
  void SCENARIO_PASTE(Run, id)()

// Declares a scenario. main returns 0 as soon as the body has returned.
#define SCENARIO(name) SCENARIO_AT(name, __COUNTER__)

// Prints one line of the scenario's result, at once.
void Say(const char* line);

// These print the reason and end the process without running exit handlers.
[[noreturn]] void Fail(const char* reason);
[[noreturn]] void Unsupported(const char* reason);

inline void Expect(bool condition, const char* otherwise) {
  if (!condition) Fail(otherwise);
}

void SleepFor(int milliseconds);
[[noreturn]] void SleepForEver();
double NowInMilliseconds();

// Waits for another thread or a callback to bring `counter` up to `value`.
// False if that takes far longer than any driver needs.
[[nodiscard]] bool Reaches(const std::atomic<int>& counter, int value);

// Runs `action` on a detached thread.
void InBackground(Action action);

// A global of this type runs `action` from its destructor.
struct Destructor {
  ~Destructor() {
    if (action != nullptr) action();
  }

  Action action = nullptr;
};

// Runs `action` from the destructor of one of the program's globals. It was
// constructed before the driver was loaded, so it is destroyed after the
// driver's statics are. A handler given to atexit runs before them instead.
void InGlobalDestructor(Action action);

// Stands for the rest of a real program's exit, such as saving its state: time
// in which a driver's threads go on.
inline void Linger() { SleepFor(300); }

}  // namespace clguard::scenarios

#endif  // CLGUARD_LAYER_TOOLS_SCENARIOS_PROGRAMS_SCENARIO_H_
