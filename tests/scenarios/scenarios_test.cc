// Runs the catalog's scenarios through a real loader, on the fake driver and on
// every installed one. CLGUARDTEST_REPEAT=N runs each N times with the layer.
// The instances named Full are left out of an ordinary run.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <set>
#include <string>
#include <vector>

#include "layer/tools/scenarios/catalog.h"
#include "layer/tools/scenarios/protocol.h"
#include "layer/tools/scenarios/runner.h"
#include "tests/support/drivers.h"
#include "tests/support/files.h"

namespace clguard::scenarios {
namespace {

using test::Environment;
// NOLINTNEXTLINE(misc-unused-using-decls): it does not see operators in use.
using test::operator+;

const std::vector<std::string> kDrivers = {
    "fake", "pocl", "oclgrind", "rusticl", "pocl7", "intel", "intel-gpu"};

struct Trial {
  [[nodiscard]] bool Clean() const {
    return judgement.verdict == Verdict::kClean;
  }

  test::Outcome process;
  Judgement judgement;
};

std::ostream& operator<<(std::ostream& stream, const Trial& trial) {
  return stream << Name(trial.judgement.verdict) << ' '
                << trial.judgement.detail << "; " << trial.process;
}

// Under half a minute, so that waiting out an abandoned minute is a hang.
constexpr double kPatience = 28;

Trial Try(const Scenario& scenario, const Environment& environment,
          double timeout = kPatience) {
  const test::Outcome process =
      test::RunProcess(CommandFor(scenario, CLGUARDTEST_LIBEXEC, {}).arguments,
                       environment, timeout);
  using Kind = tools::Outcome::Kind;
  tools::Outcome outcome;
  outcome.kind = process.timed_out     ? Kind::kTimedOut
                 : process.signal != 0 ? Kind::kSignaled
                                       : Kind::kExited;
  outcome.code = process.signal != 0 ? process.signal : process.status;
  outcome.out = process.out;
  return {process, Judge(scenario, outcome)};
}

int Repeats() {
  const char* text = std::getenv("CLGUARDTEST_REPEAT");
  return text == nullptr ? 1 : std::max(1, std::stoi(text));
}

// Whether the layer has to wait for something that never comes.
bool SpendsTheBudget(const Scenario& scenario) {
  return scenario.finding == "unfinished-work" ||
         scenario.finding == "unset-user-event";
}

// Otherwise the budget is generous, since the machine may be busy. Spending it
// is still noticed, as a finding.
Environment Layer(const Scenario& scenario) {
  return test::WithLayer() +
         Environment{
             {"CLGUARD_TIMEOUT", SpendsTheBudget(scenario) ? "1s" : "20s"}};
}

// The kinds of finding in the layer's messages, and "warning".
std::set<std::string> Findings(const test::Outcome& process) {
  constexpr std::string_view kPrefix = "clguard: ";
  std::set<std::string> kinds;
  for (const std::string& line : test::Lines(process.err)) {
    if (!line.starts_with(kPrefix)) continue;
    const std::string rest = line.substr(kPrefix.size());
    kinds.insert(rest.substr(0, rest.find(':')));
  }
  return kinds;
}

void ExpectNoFalseFinding(const Scenario& scenario, const Trial& trial) {
  std::set<std::string> kinds = Findings(trial.process);
  kinds.erase(std::string(scenario.finding));
  if (SpendsTheBudget(scenario)) {
    kinds.erase("unfinished-work");
    kinds.erase("unset-user-event");
  }
  if (scenario.name == "read-into-freed-memory") kinds.erase("free-in-use");
  // The program goes on to use what it released by mistake, and releases it.
  if (scenario.name.starts_with("release-queried-")) {
    kinds.erase("use-after-release");
    kinds.erase("double-release");
  }
  // Threads that never stop enqueue more after the drain.
  const bool never_stops = scenario.group == Group::kStress ||
                           scenario.name == "exit-on-second-thread" ||
                           scenario.name == "thread-still-enqueueing";
  if (never_stops &&
      trial.process.err.find("never flushed") != std::string::npos) {
    kinds.erase("unfinished-work");
  }
  const bool waits_for_its_work = scenario.group == Group::kLifetime ||
                                  scenario.group == Group::kHandles ||
                                  scenario.name == "tidy";
  if (!waits_for_its_work) kinds.erase("work-at-exit");
  EXPECT_EQ(kinds, std::set<std::string>()) << trial;
}

struct Rates {
  // A failure that never comes without the layer is the layer's, however rare.
  [[nodiscard]] bool LayerIsWorse() const {
    return without.failures == 0 || FailsClearlyMore(with, without);
  }

  FailureRate without;
  FailureRate with;
};

std::ostream& operator<<(std::ostream& stream, const Rates& rates) {
  return stream << "after one failure with it, " << rates.with.failures
                << " of " << rates.with.runs << " runs failed with it and "
                << rates.without.failures << " without";
}

// For a scenario that has just failed with the layer. Each function runs it
// once and says whether it was clean. They take turns, so that a busy machine
// weighs on both.
Rates CompareRates(const std::function<bool()>& without,
                   const std::function<bool()>& with) {
  Rates rates;
  while (rates.with.runs < 30 && !FailsClearlyMore(rates.with, rates.without)) {
    rates.without.failures += without() ? 0 : 1;
    rates.with.failures += with() ? 0 : 1;
    rates.without.runs = ++rates.with.runs;
  }
  return rates;
}

// A test that runs on one driver. `Parameter` has a member `driver`.
template <typename Parameter>
class OnDriver : public testing::TestWithParam<Parameter> {
 protected:
  void SetUp() override {
    const std::optional<Environment> found =
        test::FindDriver(this->GetParam().driver);
    if (!found) {
      GTEST_SKIP() << this->GetParam().driver
                   << " is not in the folder that CLGUARDTEST_DRIVERS names";
    }
    driver_ = *found + Environment{{"MALLOC_PERTURB_", "165"}};
    // Keep a loader that the caller has put on the path.
    const char* path = std::getenv("LD_LIBRARY_PATH");
    if (path != nullptr && driver_.contains("LD_LIBRARY_PATH")) {
      driver_["LD_LIBRARY_PATH"].insert(0, std::string(path) + ':');
    }
  }

  [[nodiscard]] bool IsFake() const {
    return this->GetParam().driver == "fake";
  }

  // A rescue shows nothing unless there was a fault. Every rescue has a case on
  // the fake driver, where the fault is certain but for races that a busy
  // machine can let the program win.
  void ExpectFaultWithoutLayer(const Scenario& scenario) {
    if (!IsFake()) return;
    // Only these hang. For any other, a short timeout could pass for a fault.
    const bool hangs = SpendsTheBudget(scenario);
    Trial without;
    for (int i = 0; i < 20 && !IsFailure(without.judgement.verdict); ++i) {
      without = Try(scenario, driver_, hangs ? 2 : kPatience);
    }
    EXPECT_TRUE(IsFailure(without.judgement.verdict))
        << scenario.name << " needs no rescue: " << without;
  }

  void ExpectRescued(const Scenario& scenario, const Environment& extra = {}) {
    for (int i = 0; i < Repeats() && !this->HasFailure(); ++i) {
      const Trial with = Try(scenario, driver_ + Layer(scenario) + extra);
      if (with.judgement.verdict == Verdict::kUnsupported && !IsFake()) {
        GTEST_SKIP() << with.judgement.detail;
      }
      ASSERT_TRUE(with.Clean()) << "run " << i << ": " << with;
      ExpectNoFalseFinding(scenario, with);
      if (IsFake() && !scenario.finding.empty()) {
        EXPECT_TRUE(
            Findings(with.process).contains(std::string(scenario.finding)))
            << "no " << scenario.finding << " in " << with;
      }
    }
  }

  // The promise covers only what is clean without the layer. On a real driver
  // that may be a matter of luck, so a failure with the layer is weighed
  // against the failures without it.
  void ExpectNoWorse(const Scenario& scenario, const Environment& extra = {}) {
    const Environment plain = driver_ + extra;
    Trial without = Try(scenario, plain);
    for (int i = 0; i < 2 && IsFailure(without.judgement.verdict) && !IsFake();
         ++i) {
      without = Try(scenario, plain);
    }
    if (IsFake()) {
      ASSERT_TRUE(without.Clean()) << without;
    } else if (!without.Clean()) {
      GTEST_SKIP() << "not clean without the layer: " << without;
    }
    for (int i = 0; i < 2 * Repeats() && !this->HasFailure(); ++i) {
      const char* hooks = i % 2 == 0 ? "on" : "off";
      SCOPED_TRACE(std::string("CLGUARD_HOOKS=") + hooks);
      const Environment guarded =
          plain + Layer(scenario) + Environment{{"CLGUARD_HOOKS", hooks}};
      const Trial with = Try(scenario, guarded);
      if (!with.Clean() && !IsFake()) {
        const Rates rates =
            CompareRates([&] { return Try(scenario, plain).Clean(); },
                         [&] { return Try(scenario, guarded).Clean(); });
        ASSERT_FALSE(rates.LayerIsWorse()) << rates << ": " << with;
        std::cout << "The layer is no worse: " << rates << ": " << with;
        continue;
      }
      ASSERT_TRUE(with.Clean()) << "run " << i / 2 << ": " << with;
      EXPECT_EQ(with.process.out, without.process.out);
      EXPECT_EQ(with.process.status, without.process.status);
      ExpectNoFalseFinding(scenario, with);
    }
  }

  Environment driver_;
};

struct Case {
  std::string driver;
  std::string name;  // Of a scenario, unless the test says otherwise.
};

void PrintTo(const Case& it, std::ostream* stream) {
  *stream << it.name << " on " << it.driver;
}

std::string CaseName(const testing::TestParamInfo<Case>& info) {
  std::string name = info.param.driver + '_' + info.param.name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

const Scenario& Named(std::string_view name) {
  const Scenario* scenario = FindScenario(name);
  if (scenario == nullptr) throw std::invalid_argument(std::string(name));
  return *scenario;
}

// Every run has all scenarios on the fake driver and PoCL, and the commonest
// faults on the others.
bool IsQuick(const Case& it) {
  if (it.driver == "fake" || it.driver == "pocl") return true;
  // It takes a second to start. These are the ones that its compiler's shared
  // libraries and its batching bear on.
  if (it.driver == "intel-gpu") {
    return it.name.ends_with("-builds") || it.name == "thread-still-building" ||
           it.name == "read-into-freed-memory" ||
           it.name == "pending-callback" ||
           it.name == "double-release-context" || it.name == "tidy";
  }
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{
          "pending-", "compiling-", "exit-on-second-thread", "thread-still-",
          "static-", "library-", "plugin-static-builds", "plugin-releases",
          "double-release-", "tidy", "source-freed", "source-changed"},
      [&](std::string_view start) { return it.name.starts_with(start); });
}

std::vector<Case> CasesOf(std::initializer_list<Group> groups, bool quick) {
  std::vector<Case> cases;
  for (const std::string& driver : kDrivers) {
    for (const Scenario& scenario : Catalog()) {
      const Case it = {driver, std::string(scenario.name)};
      if (std::ranges::count(groups, scenario.group) > 0 &&
          IsQuick(it) == quick) {
        cases.push_back(it);
      }
    }
  }
  return cases;
}

std::vector<Case> Cross(const std::vector<std::string>& drivers,
                        const std::vector<std::string>& names) {
  std::vector<Case> cases;
  for (const std::string& driver : drivers) {
    for (const std::string& name : names) cases.push_back({driver, name});
  }
  return cases;
}

const std::vector<std::string> kQuickDrivers = {"fake", "pocl"};
const std::vector<std::string> kOtherDrivers(kDrivers.begin() + 2,
                                             kDrivers.end());

#define INSTANTIATE(suite, quick, full)                                       \
  INSTANTIATE_TEST_SUITE_P(Quick, suite, testing::ValuesIn(quick), CaseName); \
  INSTANTIATE_TEST_SUITE_P(Full, suite, testing::ValuesIn(full), CaseName)

// Rescue.

// What the fake driver must be like for the fault to exist.
Environment FakeSettingsFor(std::string_view name) {
  if (name.starts_with("compiling-")) return {{"FAKECL_LAUNCH_MS", "200"}};
  if (name == "thread-still-building") return {{"FAKECL_BUILD_MS", "20"}};
  if (name == "finalizer-releases-root-device") {
    return {{"FAKECL_VERSION", "1.1"}};
  }
  return {};
}

using Rescue = OnDriver<Case>;

TEST_P(Rescue, IsCleanWithTheLayer) {
  const Scenario& scenario = Named(GetParam().name);
  if (IsFake()) driver_ = driver_ + FakeSettingsFor(scenario.name);
  ExpectFaultWithoutLayer(scenario);
  ExpectRescued(scenario);
}

INSTANTIATE(Rescue,
            CasesOf({Group::kExit, Group::kHandles, Group::kHostMemory}, true),
            CasesOf({Group::kExit, Group::kHandles, Group::kHostMemory},
                    false));

// These programs are correct, and PoCL crashes.
using SubDevice = OnDriver<Case>;

TEST_P(SubDevice, OutlivesItsRelease) {
  const Scenario& scenario = Named(GetParam().name);
  if (IsFake()) driver_["FAKECL_BUG"] = "child-does-not-keep-parent";
  ExpectFaultWithoutLayer(scenario);
  ExpectRescued(scenario);
}

const std::vector<std::string> kSubDeviceScenarios = {
    "queue-keeps-sub-device", "sub-device-goes-with-queue"};

INSTANTIATE(SubDevice, Cross(kQuickDrivers, kSubDeviceScenarios),
            Cross(kOtherDrivers, kSubDeviceScenarios));

// `name` is the number of runs.
using Stress = OnDriver<Case>;

TEST_P(Stress, ExitsCleanlyAtAnyMoment) {
  ExpectFaultWithoutLayer(Named("exit-under-load"));
  const int runs = std::stoi(GetParam().name);
  for (int seed = 1; seed <= runs && !HasFailure(); ++seed) {
    ExpectRescued(Named("exit-under-load"),
                  {{kSeedVariable, std::to_string(seed)}});
  }
}

INSTANTIATE(Stress, Cross({kDrivers.begin(), kDrivers.end() - 1}, {"5"}),
            Cross(kDrivers, {"1000"}));

// Never worse.

using NeverWorse = OnDriver<Case>;

TEST_P(NeverWorse, EndsTheSameWithTheLayer) {
  ExpectNoWorse(Named(GetParam().name));
}

INSTANTIATE(NeverWorse, CasesOf({Group::kNeverWorse, Group::kLifetime}, true),
            CasesOf({Group::kNeverWorse, Group::kLifetime}, false));

class Sanitized : public OnDriver<Case> {
 protected:
  void ExpectNoWorseIn(std::string_view program, const Environment& options) {
    Scenario scenario = Named(GetParam().name);
    scenario.program = program;
    ExpectNoWorse(scenario, options);
  }
};

TEST_P(Sanitized, AddressSanitizerStaysQuiet) {
  ExpectNoWorseIn(CLGUARDTEST_HOSTS "/scenarios_address_sanitized",
                  {{"ASAN_OPTIONS", "detect_leaks=0"}});
}

TEST_P(Sanitized, LeakSanitizerStaysQuiet) {
  // The Khronos loader leaks its own record of a driver.
  const test::TempFolder folder;
  test::WriteFile(folder / "leaks", "leak:khrIcdVendorAdd\n");
  ExpectNoWorseIn(CLGUARDTEST_HOSTS "/scenarios_leak_sanitized",
                  {{"LSAN_OPTIONS", "suppressions=" + folder / "leaks"}});
}

const std::vector<std::string> kSanitizedScenarios = {"tidy", "release-nothing",
                                                      "destructor-joins-worker",
                                                      "callback-calls-opencl"};

INSTANTIATE(Sanitized, Cross({"fake"}, kSanitizedScenarios),
            Cross({kDrivers.begin() + 1, kDrivers.end()}, kSanitizedScenarios));

// `name` is the allocator.
using HostMemory = OnDriver<Case>;

TEST_P(HostMemory, IsCuredAndACorrectProgramIsLeftAlone) {
  std::string program = "clguard-scenario";
  if (GetParam().name == "asan") {
    program = CLGUARDTEST_HOSTS "/scenarios_address_sanitized";
    driver_["ASAN_OPTIONS"] = "detect_leaks=0";
  } else if (GetParam().name == "jemalloc") {
    if (!test::Exists(CLGUARDTEST_JEMALLOC)) {
      GTEST_SKIP() << "jemalloc is not installed (package libjemalloc2)";
    }
    driver_["LD_PRELOAD"] = CLGUARDTEST_JEMALLOC;
  }
  const auto run = [&](const char* name, const char* setting) {
    Scenario scenario = Named(name);
    scenario.program = program;
    const Trial trial =
        Try(scenario, driver_ + Layer(scenario) +
                          Environment{{"CLGUARD_HOST_MEMORY", setting}});
    EXPECT_TRUE(trial.Clean()) << name << ", " << setting << ": " << trial;
    return Findings(trial.process);
  };
  using Kinds = std::set<std::string>;
  for (const char* setting : {"guard", "block"}) {
    EXPECT_EQ(run("reuses-memory-when-done", setting), Kinds());
  }
  for (const char* name : {"target-freed-small", "rectangle-target-deleted"}) {
    Scenario faulty = Named(name);
    faulty.program = program;
    // jemalloc keeps a large block's pages, so the late write goes unnoticed.
    if (GetParam().name != "jemalloc" || faulty.name == "target-freed-small") {
      ExpectFaultWithoutLayer(faulty);
    }
    EXPECT_EQ(run(name, "guard"), Kinds{"free-in-use"});
  }
  EXPECT_EQ(run("target-freed-small", "block"), Kinds());
}

INSTANTIATE(HostMemory, Cross(kQuickDrivers, {"glibc", "jemalloc", "asan"}),
            Cross(kOtherDrivers, {"glibc", "jemalloc"}));

// `name` is the second vendor.
using TwoVendors = OnDriver<Case>;

TEST_P(TwoVendors, EndTheSameWithTheLayer) {
  const std::optional<Environment> second =
      GetParam().name == "second" ? test::FakeDriver("second")
                                  : test::FindDriver(GetParam().name);
  if (!second) GTEST_SKIP() << GetParam().name << " is not installed";
  const test::TempFolder vendors;
  int count = 0;
  for (const Environment& driver : {driver_, *second}) {
    for (const auto& file :
         std::filesystem::directory_iterator(driver.at("OCL_ICD_VENDORS"))) {
      if (file.path().extension() != ".icd") continue;
      std::filesystem::copy(file, vendors / (std::to_string(++count) + ".icd"));
    }
  }
  driver_ = *second + driver_;
  driver_["OCL_ICD_VENDORS"] = vendors.path();

  Scenario scenario = Named("tidy");
  scenario.name = kListDevices;
  ASSERT_GE(ScenarioLines(Try(scenario, driver_).process.out).size(), 2U);
  scenario.name = "every-platform";
  ExpectNoWorse(scenario);
}

INSTANTIATE(TwoVendors, Cross(kQuickDrivers, {"second"}),
            Cross({"pocl7", "intel", "rusticl"}, {"second", "oclgrind"}));

using OtherLayers = OnDriver<Case>;

// The logging layer aborts if it is called after its own destructor.
TEST_P(OtherLayers, WorkAboveAndBelow) {
  const std::string logging = test::LoggingLayerPath();
  const std::string passing = test::PassThroughLayerPath();
  const Scenario& scenario = Named(GetParam().name);
  if (scenario.group == Group::kExit) ExpectFaultWithoutLayer(scenario);
  for (const auto& [below, above] :
       {std::pair(logging, passing), std::pair(passing, logging)}) {
    const Trial with =
        Try(scenario, driver_ + Layer(scenario) +
                          test::WithLayers({below, test::LayerPath(), above}));
    EXPECT_TRUE(with.Clean()) << "below: " << below << ": " << with;
    EXPECT_NE(with.process.out.find("logging layer: "), std::string::npos)
        << with;
    ExpectNoFalseFinding(scenario, with);
  }
}

const std::vector<std::string> kLayeredScenarios = {
    "release-nothing", "library-releases", "pending-callback"};

INSTANTIATE(OtherLayers, Cross(kQuickDrivers, kLayeredScenarios),
            Cross(kOtherDrivers, kLayeredScenarios));

// `name` is a part of the library's file name.
using SharedLibrary = OnDriver<Case>;

TEST_P(SharedLibrary, MayLoadBeforeOrAfterTheDriver) {
  const std::string host = CLGUARDTEST_HOSTS "/shares_a_library";
  const std::string path =
      test::RunProcess({host, "find", GetParam().name}, driver_).out;
  ASSERT_NE(path, "") << "the driver does not load " << GetParam().name;
  for (const char* when : {"before", "after"}) {
    const test::Outcome without = test::RunProcess({host, when, path}, driver_);
    ASSERT_TRUE(without.Clean()) << when << ": " << without;
    for (const char* hooks : {"on", "off"}) {
      const test::Outcome with = test::RunProcess(
          {host, when, path},
          driver_ + test::WithLayer() + Environment{{"CLGUARD_HOOKS", hooks}});
      EXPECT_TRUE(with.Clean()) << when << ", hooks " << hooks << ": " << with;
      EXPECT_EQ(with.out, without.out);
      EXPECT_EQ(Findings(with), std::set<std::string>()) << with;
    }
  }
}

INSTANTIATE(SharedLibrary,
            (std::vector<Case>{{"fake", "libstdc++"},
                               {"pocl", "libstdc++"},
                               {"pocl", "libLLVM-"},
                               {"intel", "libtbb."}}),
            (std::vector<Case>{{"oclgrind", "libLLVM-"},
                               {"rusticl", "libLLVM-"},
                               {"pocl7", "libLLVM."},
                               {"pocl7", "libstdc++"},
                               {"intel", "libstdc++"}}));

using DriverOutput = OnDriver<Case>;

TEST_P(DriverOutput, StillAppearsAtExit) {
  const test::TempFolder folder;
  driver_ = driver_ + Environment{{"POCL_TRACING", "cq"},
                                  {"FAKECL_EXIT_MESSAGE", "fill"},
                                  {"FAKECL_EXIT_FILE", folder / "saved"}};
  const Scenario& scenario = Named(GetParam().name);
  for (const Environment& layer :
       {Environment(), Layer(scenario),
        Layer(scenario) + Environment{{"CLGUARD_HOOKS", "off"}}}) {
    std::filesystem::remove(folder / "saved");
    const Trial trial = Try(scenario, driver_ + layer);
    EXPECT_TRUE(trial.Clean()) << trial;
    // PoCL lists the kernels that ran.
    EXPECT_NE(trial.process.out.find("fill"), std::string::npos) << trial;
    if (IsFake()) {
      EXPECT_EQ(test::ReadFile(folder / "saved"), "kernels run: 2\n");
    }
  }
}

INSTANTIATE(DriverOutput, Cross(kQuickDrivers, {"tidy", "release-nothing"}),
            Cross({"pocl7"}, {"tidy", "release-nothing"}));

TEST(NoPlatform, EndsTheSameWithTheLayer) {
  for (const Environment& layer : {Environment(), test::WithLayer()}) {
    const test::Outcome outcome = test::RunProcess(
        {CLGUARDTEST_LIBEXEC "/clguard-scenario", kListDevices},
        test::FakeDriver("none") + layer);
    EXPECT_TRUE(outcome.Clean()) << outcome;
    EXPECT_EQ(outcome.out + outcome.err, "");
  }
}

// The judge itself.

Judgement JudgeExit(int status, const std::string& out) {
  Scenario scenario = Named("tidy");
  scenario.output = "one\ntwo";
  scenario.status = 3;
  tools::Outcome outcome;
  outcome.kind = tools::Outcome::Kind::kExited;
  outcome.code = status;
  outcome.out = out;
  return Judge(scenario, outcome);
}

// Fails once in `period` runs; never if that is 0.
std::function<bool()> FailsEvery(int period) {
  return [period, run = 0]() mutable {
    return period == 0 || ++run % period != 0;
  };
}

TEST(Judge, BlamesTheLayerByTheTwoRates) {
  const auto is_worse = [](int without, int with) {
    return CompareRates(FailsEvery(without), FailsEvery(with)).LayerIsWorse();
  };
  EXPECT_TRUE(is_worse(2, 1));
  EXPECT_TRUE(is_worse(10, 2));
  EXPECT_TRUE(is_worse(0, 0));
  EXPECT_FALSE(is_worse(10, 8));
  EXPECT_FALSE(is_worse(1, 1));
  EXPECT_FALSE(is_worse(2, 0));
}

TEST(Judge, TellsTheVerdictsApart) {
  const std::string one = "scenario: one\n";
  const std::string two = "scenario: two\n";
  EXPECT_EQ(JudgeExit(3, one + two).verdict, Verdict::kClean);
  EXPECT_EQ(JudgeExit(3, "a driver\n" + one + "talks" + two).verdict,
            Verdict::kClean);
  EXPECT_EQ(JudgeExit(3, two).verdict, Verdict::kWorkLost);
  EXPECT_EQ(JudgeExit(3, one).detail, "never printed: two");
  EXPECT_EQ(JudgeExit(3, two + one).verdict, Verdict::kWrongResult);
  EXPECT_EQ(JudgeExit(3, one + two + two).verdict, Verdict::kWrongResult);
  EXPECT_EQ(JudgeExit(0, one + two).verdict, Verdict::kWrongResult);
  EXPECT_EQ(JudgeExit(kWrongResultStatus, one).detail, "one");
  EXPECT_EQ(JudgeExit(kUnsupportedStatus, one).verdict, Verdict::kUnsupported);
}

}  // namespace
}  // namespace clguard::scenarios
