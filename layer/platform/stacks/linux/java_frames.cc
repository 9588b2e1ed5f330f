// Asks JVM TI, which runs no Java code and allocates nothing on its heap. The
// specifications fix each function's place in its table, so no header is
// needed.

#include <algorithm>
#include <array>
#include <atomic>

#include "absl/cleanup/cleanup.h"
#include "layer/platform/stacks/linux/interpreters.h"

namespace clguard::platform {
namespace {

// A JavaVM*, a JNIEnv* or a jvmtiEnv*.
using JavaInterface = void* const**;

enum class JavaSlot : std::uint8_t {
  kGetEnv = 6,
  kDeleteLocalRef = 23,
  // JVM TI numbers its functions from 1.
  kDeallocate = 47 - 1,
  kGetClassSignature = 48 - 1,
  kGetSourceFileName = 50 - 1,
  kGetMethodName = 64 - 1,
  kGetMethodDeclaringClass = 65 - 1,
  kGetLineNumberTable = 70 - 1,
  kGetStackTrace = 104 - 1,
  kAddCapabilities = 142 - 1,
};
using enum JavaSlot;

// Most return 0 or an error.
template <class R = int, class... A>
R CallJava(JavaInterface self, JavaSlot slot, A... args) {
  return reinterpret_cast<R (*)(JavaInterface, A...)>(
      (*self)[static_cast<std::size_t>(slot)])(self, args...);
}

JavaInterface ToolInterface(JavaInterface machine) {
  constexpr int kVersion1 = 0x30010000;
  static constinit std::atomic<JavaInterface> known = nullptr;
  JavaInterface tools = known;
  if (tools != nullptr) return tools;
  if (CallJava(machine, kGetEnv, &tools, kVersion1) != 0) return nullptr;
  // can_get_source_file_name and can_get_line_numbers.
  const std::array<std::uint32_t, 4> wanted = {1 << 11 | 1 << 12};
  CallJava(tools, kAddCapabilities, wanted.data());
  return known = tools;
}

// `rest` are further results, which are not wanted.
std::string JavaText(JavaInterface tools, JavaSlot slot, void* subject,
                     auto... rest) {
  char* text = nullptr;
  if (CallJava(tools, slot, subject, &text, rest...) != 0) return "";
  const absl::Cleanup free = [&] { CallJava(tools, kDeallocate, text); };
  return text;
}

int JavaLine(JavaInterface tools, void* method, std::int64_t location) {
  struct Entry {
    std::int64_t start;
    int line;
  };
  int count = 0;
  Entry* table = nullptr;
  if (CallJava(tools, kGetLineNumberTable, method, &count, &table) != 0) {
    return 0;
  }
  Entry best{-1, 0};
  for (const Entry& entry : std::span(table, static_cast<std::size_t>(count))) {
    if (entry.start <= location && entry.start > best.start) best = entry;
  }
  CallJava(tools, kDeallocate, table);
  return best.line;
}

}  // namespace

std::vector<SourcePlace> JavaFrames(void* find_machines) {
  constexpr int kJniVersion = 0x10006;
  JavaInterface machine = nullptr;
  JavaInterface jni = nullptr;
  int count = 0;
  if (reinterpret_cast<int (*)(JavaInterface*, int, int*)>(find_machines)(
          &machine, 1, &count) != 0 ||
      count == 0 || CallJava(machine, kGetEnv, &jni, kJniVersion) != 0) {
    return {};
  }
  struct Frame {
    void* method;
    std::int64_t location;
  };
  std::array<Frame, kMostScriptFrames> frames{};
  const JavaInterface tools = ToolInterface(machine);
  if (tools == nullptr ||
      CallJava(tools, kGetStackTrace, nullptr, 0, int{kMostScriptFrames},
               frames.data(), &count) != 0) {
    return {};
  }
  std::vector<SourcePlace> places;
  for (const Frame& frame :
       std::span(frames.data(), static_cast<std::size_t>(count))) {
    void* type = nullptr;
    if (CallJava(tools, kGetMethodDeclaringClass, frame.method, &type) != 0) {
      continue;
    }
    const absl::Cleanup drop = [&] {
      CallJava<void>(jni, kDeleteLocalRef, type);
    };
    // Such as "Lorg/example/App;".
    std::string name = JavaText(tools, kGetClassSignature, type, nullptr);
    if (name.size() > 2) name = name.substr(1, name.size() - 2);
    std::string file = JavaText(tools, kGetSourceFileName, type);
    if (!file.empty()) file.insert(0, name, 0, name.rfind('/') + 1);
    std::ranges::replace(name, '/', '.');
    name.append(".").append(
        JavaText(tools, kGetMethodName, frame.method, nullptr, nullptr));
    places.push_back({std::move(name), std::move(file),
                      JavaLine(tools, frame.method, frame.location)});
  }
  return places;
}

}  // namespace clguard::platform
