#include "layer/settings.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"

namespace clguard {
namespace {

constexpr std::array kModes = {"protect", "strict", "observe", "off"};
constexpr std::array kExitPolicies = {"free", "drain", "abandon"};
constexpr std::array kHostMemoryModes = {"off", "guard", "block"};

std::string Word(std::string_view text) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(std::string(text)));
}

template <class Enum, std::size_t N>
bool ParseChoice(std::string_view text, const std::array<const char*, N>& names,
                 Enum& out) {
  const auto found = std::find(names.begin(), names.end(), Word(text));
  if (found == names.end()) return false;
  out = static_cast<Enum>(found - names.begin());
  return true;
}

bool Parse(std::string_view text, Mode& out) {
  return ParseChoice(text, kModes, out);
}

bool Parse(std::string_view text, ExitPolicy& out) {
  return ParseChoice(text, kExitPolicies, out);
}

bool Parse(std::string_view text, bool& out) {
  return ParseChoice(text, std::array{"off", "on"}, out) ||
         absl::SimpleAtob(Word(text), &out);
}

bool Parse(std::string_view text, std::string& out) {
  out = std::string(absl::StripAsciiWhitespace({text.data(), text.size()}));
  return true;
}

bool MeansOff(std::string_view text) {
  bool on = true;
  return Word(text) == "none" || (Parse(text, on) && !on);
}

bool Parse(std::string_view text, HostMemory& out) {
  return ParseChoice(MeansOff(text) ? "off" : text, kHostMemoryModes, out);
}

bool Parse(std::string_view text, Checks& out) {
  Checks chosen;
  if (bool on = false; Parse(text, on) || MeansOff(text)) {
    out = on ? chosen.set() : chosen;
    return true;
  }
  const std::string words = Word(text);
  for (const absl::string_view word :
       absl::StrSplit(words, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const auto* const name = std::ranges::find(kCheckNames, std::string(word));
    if (name == kCheckNames.end()) return false;
    chosen.set(static_cast<std::size_t>(name - kCheckNames.begin()));
  }
  if (chosen.any()) out = chosen;
  return chosen.any();
}

// A switch or a stream, unless there is a file of that name.
bool IsNoPath(const std::string& text) {
  const std::string word = Word(text);
  bool on = false;
  struct stat file {};
  return (Parse(word, on) || word == "stdout" || word == "stderr" ||
          word == "-" || word == "2") &&
         stat(text.c_str(), &file) != 0;
}

bool Parse(std::string_view text, OutputPath& out) {
  std::string path;
  if (!MeansOff(text) && Parse(text, path) && IsNoPath(path)) return false;
  out = path;
  return true;
}

bool Parse(std::string_view text, LogTarget& out) {
  OutputPath path;
  if (bool on = false; Word(text).empty() || Word(text) == kLogStderr ||
                       (Parse(text, on) && on)) {
    path = kLogStderr;
  } else if (!Parse(text, path)) {
    return false;
  }
  out = path.empty() ? kLogOff : std::string_view(path);
  return true;
}

bool Parse(std::string_view text, Duration& out) {
  const std::string word = Word(text);
  absl::Duration value;
  if (!absl::ParseDuration(word, &value) &&
      !absl::ParseDuration(word + "s", &value)) {
    return false;
  }
  if (value < absl::ZeroDuration()) return false;
  out = std::min(absl::ToChronoNanoseconds(value), kForever);
  return true;
}

bool Parse(std::string_view text, Period& out) {
  if (text.empty() || MeansOff(text)) {
    out.reset();
    return true;
  }
  Duration value{};
  if (!Parse(text, value) || value < std::chrono::milliseconds(10)) {
    return false;
  }
  out = value;
  return true;
}

bool Parse(std::string_view text, ExitCode& out) {
  if (text.empty()) {
    out.reset();
    return true;
  }
  std::uint32_t value = 0;
  if (!absl::SimpleAtoi(Word(text), &value) || value > 255) return false;
  out = static_cast<std::uint8_t>(value);
  return true;
}

// Earlier settings stay linked, so that leak checkers find them.
struct Published {
  Settings settings;
  const Published* earlier;
};
constinit std::atomic<const Published*> published = nullptr;

}  // namespace

Settings::Settings() {
#define CLGUARD_SETTING(member, name, type, fallback, values, help) \
  Parse(fallback, member);
#include "layer/settings.def"
#undef CLGUARD_SETTING
}

std::optional<std::string> Settings::Set(std::string_view name,
                                         std::string_view value) {
  const std::string prefix(kSettingPrefix);
  std::string key = absl::AsciiStrToUpper(Word(name));
  std::replace(key.begin(), key.end(), '-', '_');
  if (key.starts_with(prefix)) key.erase(0, prefix.size());

#define CLGUARD_SETTING(member, name, type, fallback, values, help)   \
  if (key == #name) {                                                 \
    if (Parse(value.empty() ? (fallback) : value, member)) return {}; \
    return absl::StrCat(prefix, key, "=", std::string(value),         \
                        " is not valid; the choices are: ", values);  \
  }
#include "layer/settings.def"
#undef CLGUARD_SETTING

  return absl::StrCat(
      std::string(name), " is not a setting; the settings are: ",
      absl::StrJoin(kSettingList, ", ",
                    [&](std::string* out, const SettingInfo& setting) {
                      out->append(prefix).append(setting.name);
                    }));
}

std::string_view Name(Mode mode) {
  return kModes[static_cast<std::size_t>(mode)];
}

std::string_view Name(ExitPolicy policy) {
  return kExitPolicies[static_cast<std::size_t>(policy)];
}

const Settings& CurrentSettings() {
  if (published.load() == nullptr) PublishSettings(Settings());
  return published.load()->settings;
}

void PublishSettings(const Settings& settings) {
  auto* next = new Published{settings, published.load()};
  while (!published.compare_exchange_weak(next->earlier, next)) {
  }
}

}  // namespace clguard
