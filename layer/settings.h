// The settings of settings.def as typed values, and their parser.

#ifndef CLGUARD_LAYER_SETTINGS_H_
#define CLGUARD_LAYER_SETTINGS_H_

#include <array>
#include <bitset>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace clguard {

enum class Mode : std::uint8_t { kProtect, kStrict, kObserve, kOff };
enum class ExitPolicy : std::uint8_t { kFree, kDrain, kAbandon };
enum class HostMemory : std::uint8_t { kOff, kGuard, kBlock };
using Duration = std::chrono::nanoseconds;
using ExitCode = std::optional<std::uint8_t>;
using Period = std::optional<Duration>;
// Texts with parsers of their own, which keep a word such as "false" from
// becoming a file's name.
struct LogTarget : std::string {
  using std::string::operator=;
};
struct OutputPath : std::string {
  using std::string::operator=;
};

// The kinds of finding that only validation gives, and a choice of them.
inline constexpr auto kCheckNames = std::to_array<std::string_view>(
    {"unordered-access", "use-while-mapped", "host-overrun", "buffer-overrun",
     "uninitialised-read", "failed-call", "missing-flush", "deadlock"});
using Checks = std::bitset<kCheckNames.size()>;

// What `inf` parses to. Small enough to add to a time point.
inline constexpr Duration kForever = std::chrono::hours(24 * 365 * 100);

inline constexpr std::string_view kSettingPrefix = "CLGUARD_";

// The two values of `log` that are not paths.
inline constexpr std::string_view kLogStderr = "stderr";
inline constexpr std::string_view kLogOff = "off";

// Not a setting: `clguard run` names an existing file here, and the layer
// appends a byte to it when a loader starts it.
inline constexpr std::string_view kLoadedFileVariable = "CLGUARD_LOADED_FILE";

struct SettingInfo {
  std::string_view name;  // Without the prefix, such as "ERROR_EXITCODE".
  std::string_view default_value;
  std::string_view values;
  std::string_view help;
  bool is_boolean;  // It takes `on` and `off`.
};

inline constexpr SettingInfo kSettingList[] = {
#define CLGUARD_SETTING(member, name, type, fallback, values, help) \
  {#name, fallback, values, help,                                   \
   std::is_same_v<type, bool> || std::is_same_v<type, Checks>},
#include "layer/settings.def"
#undef CLGUARD_SETTING
};

struct Settings {
  Settings();

  // Sets one setting, or changes nothing and returns a sentence that names the
  // fault and the choices. The name may have the prefix, any letter case, and
  // '-' for '_'. An empty value means the default.
  [[nodiscard]] std::optional<std::string> Set(std::string_view name,
                                               std::string_view value);

#define CLGUARD_SETTING(member, name, type, fallback, values, help) \
  type member{};
#include "layer/settings.def"
#undef CLGUARD_SETTING
};

std::string_view Name(Mode mode);
std::string_view Name(ExitPolicy policy);

// The settings in force in this process. Never null, never freed.
const Settings& CurrentSettings();
// Replaces them. References to earlier ones stay valid.
void PublishSettings(const Settings& settings);

}  // namespace clguard

#endif  // CLGUARD_LAYER_SETTINGS_H_
