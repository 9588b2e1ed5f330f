#include "tests/api/run.h"

#include <nlohmann/json.hpp>

namespace clguard::test {
namespace {

constexpr std::string_view kChildFlag = "--child";
int child_parameter = 0;

// A function lies at the same distance from this one in every process.
void Origin() {}

uintptr_t AddressOf(Program program) {
  return reinterpret_cast<uintptr_t>(program);
}

Result Start(Program program, const Environment& environment, int parameter) {
  const TempFolder folder;
  const Environment defaults = {
      {"FAKECL_LOG", folder / "log"},
      {"CLGUARD_REPORT", folder / "report.json"},
      {"CLGUARD_TIMEOUT", "15s"},
      {"MALLOC_PERTURB_", "165"},
      // The driver's threads are alive at exit, which costs a second each time.
      {"TSAN_OPTIONS", "atexit_sleep_ms=0 die_after_fork=0"}};
  Result result;
  static_cast<Outcome&>(result) =
      RunProcess({ThisProgram(), std::string(kChildFlag),
                  std::to_string(AddressOf(program) - AddressOf(Origin)),
                  std::to_string(parameter)},
                 FakeDriver() + defaults + environment, 45);
  result.log = Lines(ReadFile(folder / "log"));
  result.second_log = Lines(ReadFile(folder / "log.second"));
  if (Exists(folder / "report.json"))
    result.report = FlattenJson(ReadFile(folder / "report.json"));
  return result;
}

}  // namespace

int Parameter() { return child_parameter; }

std::map<std::string, std::string> FlattenJson(const std::string& text) {
  std::map<std::string, std::string> fields;
  const nlohmann::json flat = nlohmann::json::parse(text).flatten();
  for (const auto& field : flat.items()) {
    const nlohmann::json& value = field.value();
    fields[field.key()] =
        value.is_string() ? value.get<std::string>() : value.dump();
  }
  return fields;
}

Result RunProgram(Program program, const Environment& environment,
                  int parameter) {
  return Start(program, WithLayer() + environment, parameter);
}

Result RunWithoutLayer(Program program, const Environment& environment,
                       int parameter) {
  return Start(program, environment, parameter);
}

testing::AssertionResult Unchanged(Program program,
                                   const Environment& environment,
                                   int parameter) {
  const Result bare = RunWithoutLayer(program, environment, parameter);
  if (!bare.Clean())
    return testing::AssertionFailure() << "without the layer: " << bare;
  const Result guarded = RunProgram(program, environment, parameter);
  if (guarded.Clean() && guarded.out != bare.out) {
    return testing::AssertionFailure()
           << "without the layer: " << bare << "with it: " << guarded;
  }
  return guarded.Quiet();
}

testing::AssertionResult Result::Check(bool holds) const {
  if (holds) return testing::AssertionSuccess();
  constexpr size_t kShown = 40;
  auto failure = testing::AssertionFailure();
  failure << "\n"
          << static_cast<const Outcome&>(*this)
          << "--- findings: " << Findings()
          << "\n--- the end of the driver's log\n";
  for (size_t i = log.size() - std::min(log.size(), kShown); i < log.size();
       ++i) {
    failure << log[i] << "\n";
  }
  return failure;
}

testing::AssertionResult Result::Rescued(const std::string& findings) const {
  return Check(Clean() && Findings() == findings && Count("left") == 0);
}

testing::AssertionResult Result::Quiet() const {
  return err.empty() ? Rescued("") : Check(false);
}

testing::AssertionResult Result::Exited(int expected,
                                        const std::string& findings) const {
  return Check(status == expected && Findings() == findings);
}

testing::AssertionResult Result::Aborted(const std::string& text) const {
  const size_t message = err.find("fakecl: ");
  return Check(!Clean() && err.find(text, message) != std::string::npos);
}

testing::AssertionResult Result::InOrder(
    const std::vector<std::string>& prefixes) const {
  size_t next = 0;
  for (const std::string& prefix : prefixes) {
    const size_t earliest = next;
    for (size_t i = 0; i < log.size(); ++i) {
      if (!log[i].starts_with(prefix)) continue;
      if (i < earliest) return Check(false) << "too early: " << log[i];
      next = i + 1;
    }
    if (next == earliest) return Check(false) << "missing: " << prefix;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Result::Said(const std::string& text,
                                      int count) const {
  for (const std::string& line : Lines(err)) {
    if (line.find(text) != std::string::npos) --count;
  }
  return Check(count == 0);
}

std::string Result::Findings() const {
  if (report.empty()) return "no report";
  std::map<std::string, long long> counts;
  for (int i = 0;; ++i) {
    const std::string finding = "/findings/" + std::to_string(i);
    if (!report.contains(finding + "/kind")) break;
    counts[Field(finding + "/kind")] += std::stoll(Field(finding + "/count"));
  }
  std::string text;
  for (const auto& [kind, count] : counts) {
    text += (text.empty() ? "" : " ") + kind + ":" + std::to_string(count);
  }
  return text;
}

std::string Result::Field(const std::string& pointer) const {
  const auto found = report.find(pointer);
  return found == report.end() ? "absent" : found->second;
}

std::string Result::Step(const std::string& name,
                         const std::string& field) const {
  const std::string tail = "/" + field;
  std::string outcome = "skipped";
  for (int i = 0;; ++i) {
    const std::string step = "/shutdown/" + std::to_string(i);
    if (!report.contains(step + "/step")) return outcome;
    if (Field(step + "/step") == name) outcome = Field(step + tail);
  }
}

int Result::Count(const std::string& prefix) const {
  return static_cast<int>(std::count_if(
      log.begin(), log.end(),
      [&](const std::string& line) { return line.starts_with(prefix); }));
}

}  // namespace clguard::test

int main(int argc, char** argv) {
  namespace test = clguard::test;
  if (argc == 4 && argv[1] == test::kChildFlag) {
    test::child_parameter = std::stoi(argv[3]);
    const auto distance = static_cast<uintptr_t>(std::stoull(argv[2]));
    reinterpret_cast<test::Program>(test::AddressOf(test::Origin) + distance)();
    return 0;
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

// GCC 12's LeakSanitizer guesses at the extent of a library's thread-locals,
// and crashes when they lie 16 bytes into a page.
// NOLINTNEXTLINE(*-reserved-identifier, *-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "intercept_tls_get_addr=0";
}
