// The parts that need no driver: parsers, the table, and the manual's lists.

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <string>

#include "layer/objects/drivers.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/table.h"
#include "layer/report/suppressions.h"
#include "layer/settings.h"

#if defined(__linux__)
#include "layer/platform/exit/linux/driver_modules.h"
#endif

namespace clguard {
namespace {

using namespace std::chrono_literals;
using report::FindingKind;

Settings With(std::string_view name, std::string_view value) {
  Settings settings;
  EXPECT_EQ(settings.Set(name, value), std::nullopt) << name << '=' << value;
  return settings;
}

TEST(Settings, ReadDurations) {
  EXPECT_EQ(Settings().timeout, 2s);
  EXPECT_EQ(With("timeout", "500ms").timeout, 500ms);
  EXPECT_EQ(With("timeout", "1.5").timeout, 1500ms);
  EXPECT_EQ(With("timeout", " 3S\r").timeout, 3s);
  EXPECT_EQ(With("timeout", "0").timeout, 0s);
  EXPECT_EQ(With("timeout", "inf").timeout, kForever);
  EXPECT_EQ(With("timeout", "").timeout, 2s);
}

TEST(Settings, IgnoreCaseAndPrefix) {
  EXPECT_EQ(With("CLGUARD_MODE", "Strict").mode, Mode::kStrict);
  EXPECT_EQ(With("error-exitcode", "7").error_exitcode, 7);
  EXPECT_TRUE(With("Leaks", "1").leaks);
  EXPECT_FALSE(With("hooks", "OFF").hooks);
}

TEST(Settings, NameTheFaultAndChangeNothing) {
  Settings settings;
  for (const char* value : {"-1s", "soon", "1,5"}) {
    const std::string fault = settings.Set("timeout", value).value_or("");
    EXPECT_NE(fault.find(value), std::string::npos) << value;
    EXPECT_NE(fault.find("500ms"), std::string::npos) << value;
  }
  EXPECT_TRUE(settings.Set("error_exitcode", "256"));
  EXPECT_TRUE(settings.Set("timeot", "1"));
  EXPECT_EQ(settings.timeout, 2s);
  EXPECT_EQ(settings.error_exitcode, std::nullopt);
}

bool Suppresses(std::string_view file, FindingKind kind) {
  const std::vector<report::Frame> frames = {
      {1, "app::Cache::operator[]", "/opt/app/libcache.so.2", 1},
      {2, "main::{lambda()#1}::operator()", "/opt/app/app", 2}};
  const report::Suppressions suppressions(file);
  EXPECT_TRUE(suppressions.faults().empty()) << file;
  return suppressions.Match(kind, frames);
}

TEST(Suppressions, MatchKindAndAnyFrame) {
  constexpr FindingKind kLeak = FindingKind::kLeak;
  EXPECT_TRUE(Suppresses("leak function:app::*operator[]", kLeak));
  EXPECT_TRUE(Suppresses("LEAK Module: libcache.so* # why", kLeak));
  EXPECT_TRUE(Suppresses("version 1\n* /opt/app/a?p", kLeak));
  EXPECT_TRUE(Suppresses("leak *lambda()#1*", kLeak));
  EXPECT_FALSE(Suppresses("leak module:app::*", kLeak));
  EXPECT_FALSE(Suppresses("leak function:libcache*", kLeak));
  EXPECT_FALSE(Suppresses("leak libcache", kLeak));
  EXPECT_FALSE(Suppresses("double-release *", kLeak));
}

TEST(Suppressions, NameBadLinesAndKeepTheRest) {
  const report::Suppressions suppressions(
      "leek *\n\nleak\nversion 2\nleak *\n");
  ASSERT_EQ(suppressions.faults().size(), 3U);
  EXPECT_TRUE(suppressions.faults()[0].starts_with("line 1: \"leek\""));
  EXPECT_TRUE(suppressions.faults()[1].starts_with("line 3: "));
  EXPECT_TRUE(suppressions.faults()[2].starts_with("line 4: "));
  EXPECT_TRUE(suppressions.Match(FindingKind::kLeak, {}));
}

TEST(Table, RemembersTheRecentDeadInBoundedMemory) {
  using objects::kRememberedDead;
  objects::own.clReleaseSampler = [](cl_sampler) { return CL_SUCCESS; };
  const auto address = [](std::size_t n) {
    return reinterpret_cast<const void*>(0x10000 + n * 48);
  };
  objects::Record* const survivor =
      objects::Register({objects::Type::kSampler, address(0)});

  constexpr std::size_t kDeaths = 6 * kRememberedDead;
  for (std::size_t n = 1; n <= kDeaths; ++n) {
    objects::Release(*objects::Register({objects::Type::kSampler, address(n)}),
                     objects::Kind::kSampler);
    if (n < kRememberedDead) continue;
    const objects::Record* oldest =
        objects::Find(address(n - kRememberedDead + 1));
    ASSERT_TRUE(oldest && oldest->Load().life == objects::Life::kReleased) << n;
  }

  EXPECT_EQ(objects::Find(address(0)), survivor);
  EXPECT_EQ(objects::Find(address(1)), nullptr);
  std::size_t records = 0;
  objects::ForEachRecord([&](objects::Record&) { ++records; });
  EXPECT_LT(records, 4 * kRememberedDead);
}

#if defined(__linux__)
TEST(DriverModules, OnlyAFolderNamedForTheDriverIsPrivate) {
  using platform::IsPrivateFolder;
  EXPECT_TRUE(IsPrivateFolder("/usr/lib/pocl", "/usr/lib/libpocl.so.2"));
  EXPECT_TRUE(IsPrivateFolder("/a/intel-ocl", "/a/intel-ocl/libintelocl.so"));
  EXPECT_FALSE(IsPrivateFolder("/usr/lib", "/usr/lib/libpocl.so.2"));
  EXPECT_FALSE(IsPrivateFolder("/usr/lib/dri", "/usr/lib/libpocl.so.2"));
  EXPECT_FALSE(IsPrivateFolder("/other/pocl", "/usr/lib/libpocl.so.2"));
}
#endif

TEST(Manual, ListsEverySettingAndKind) {
  std::stringstream page;
  page << std::ifstream(CLGUARDTEST_DOCS "/reference.md").rdbuf();
  const auto expect = [text = page.str()](const std::string& wanted) {
    EXPECT_NE(text.find(wanted), std::string::npos) << wanted;
  };
  for (const SettingInfo& setting : kSettingList) {
    const std::string fallback(setting.default_value);
    expect("| `CLGUARD_" + std::string(setting.name) + "` | " +
           std::string(setting.values) + " | " +
           (fallback.empty() ? "none" : "`" + fallback + "`") + " |");
  }
  for (const auto& kind : report::kFindingKinds) {
    expect("| `" + std::string(kind.name) + "` |");
  }
  for (const auto& type : std::span(objects::kTypes).subspan(1)) {
    expect("`" + std::string(type.name) + "`");
  }
}

}  // namespace
}  // namespace clguard
