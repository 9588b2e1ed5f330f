#include "tests/fake_driver/settings.h"

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

namespace fakecl {
namespace {

using Choices = std::initializer_list<std::string_view>;

std::string Text(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

int IndexOf(const std::string& word, Choices choices) {
  int index = 0;
  for (std::string_view choice : choices) {
    if (choice == word) return index;
    ++index;
  }
  std::fprintf(stderr, "fakecl: unknown setting \"%s\"\n", word.c_str());
  std::abort();
}

uint32_t Flags(const char* name, Choices choices) {
  const std::string text = Text(name);
  uint32_t flags = 0;
  for (size_t start = 0; start < text.size();) {
    const std::string word = text.substr(start, text.find(',', start) - start);
    flags |= 1U << IndexOf(word, choices);
    start += word.size() + 1;
  }
  return flags;
}

size_t Number(const char* name, const char* otherwise) {
  return static_cast<size_t>(std::stoull(Text(name, otherwise)));
}

}  // namespace

Settings Settings::FromEnvironment() {
  Settings settings;
  settings.name = *kVendor.log_suffix == '\0'
                      ? Text("FAKECL_NAME", kVendor.name)
                      : kVendor.name;
  settings.version = Text("FAKECL_VERSION", "3.0");
  IndexOf(settings.version, {"1.1", "1.2", "2.0", "3.0"});
  settings.short_table =
      IndexOf(Text("FAKECL_TABLE", "nulls"), {"nulls", "short"}) == 1;
  settings.reuse = static_cast<Reuse>(
      IndexOf(Text("FAKECL_REUSE", "kind"), {"kind", "any", "pool", "never"}));
  settings.memory = Number("FAKECL_MEMORY", "2147483648");
  settings.build_ms = Number("FAKECL_BUILD_MS", "0");
  settings.callback_ms = Number("FAKECL_CALLBACK_MS", "0");
  settings.destroy_ms = Number("FAKECL_DESTROY_MS", "0");
  settings.first_wait_ms = Number("FAKECL_FIRST_WAIT_MS", "0");
  settings.tidy_ms = Number("FAKECL_TIDY_MS", "0");
  settings.launch_ms = Number("FAKECL_LAUNCH_MS", "0");
  settings.teardown_ms = Number("FAKECL_TEARDOWN_MS", "0");
  settings.compiler = Text("FAKECL_COMPILER");
  settings.compiler_at = static_cast<Moment>(IndexOf(
      Text("FAKECL_COMPILER_AT", "build"), {"load", "build", "launch"}));
  settings.exit_message = Text("FAKECL_EXIT_MESSAGE");
  settings.exit_file = Text("FAKECL_EXIT_FILE");
  settings.log = Text("FAKECL_LOG");
  settings.quirks = Flags("FAKECL_QUIRK", {"eager",
                                           "early-finish",
                                           "total-counts",
                                           "no-arg-info",
                                           "same-sub-devices",
                                           "kernel-keeps-arguments",
                                           "late-destructors",
                                           "inline-builds",
                                           "context-drops-sub-device",
                                           "hang-at-exit",
                                           "batches",
                                           "status-flushes",
                                           "destructors-wait",
                                           "events-keep-objects",
                                           "cancelled-wait-succeeds",
                                           "window-closes-at-exit",
                                           "hang-in-release",
                                           "one-thread",
                                           "early-write",
                                           "release-waits",
                                           "fails-ahead",
                                           "drops-callbacks"});
  settings.bugs =
      Flags("FAKECL_BUG",
            {"child-does-not-keep-parent", "release-does-not-flush",
             "destructor-order", "destructor-twice", "root-device-release",
             "frees-object-under-command", "leaks-memory", "leaks-threads"});
  return settings;
}

}  // namespace fakecl
