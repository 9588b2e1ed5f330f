// What `clguard test` and clguard_use_test_settings() turn on.

#ifndef CLGUARD_LAYER_ENTRY_TEST_SETTINGS_H_
#define CLGUARD_LAYER_ENTRY_TEST_SETTINGS_H_

#include <utility>

namespace clguard::entry {

// Names of settings.def, and values.
inline constexpr std::pair<const char*, const char*> kTestSettings[] = {
    {"MODE", "strict"}, {"LEAKS", "on"},          {"STACKS", "on"},
    {"VALIDATE", "on"}, {"HOST_MEMORY", "guard"}, {"LATE_CALLS", "on"},
};

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_TEST_SETTINGS_H_
