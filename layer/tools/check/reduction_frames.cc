#include "layer/tools/check/reduction_frames.h"

#include <algorithm>
#include <sstream>

#include "absl/strings/match.h"

namespace clguard::tools::check {
namespace {

// With its debugging symbols, gdb names the source and not the library.
bool IsOfCLibrary(absl::string_view frame) {
  constexpr absl::string_view kSigns[] = {
      "/libc.so",      " at ../sysdeps/", " at ./assert/", " at ./libio/",
      " at ./malloc/", " at ./nptl/",     " at ./stdlib/"};
  return std::ranges::any_of(
      kSigns, [&](auto it) { return absl::StrContains(frame, it); });
}

// A frame is "#N  [0xADDRESS in ]FUNCTION (...) [from LIBRARY | at SOURCE]".
std::string NameOfFrame(absl::string_view frame) {
  frame.remove_prefix(frame.find_first_not_of("#0123456789"));
  frame.remove_prefix(frame.find_first_not_of(' '));
  absl::string_view address;
  if (absl::StartsWith(frame, "0x")) {
    address = frame.substr(0, frame.find(' '));
    frame.remove_prefix(std::min(address.size() + 4, frame.size()));
  }
  if (!absl::StartsWith(frame, "??")) {
    return std::string(frame.substr(0, frame.rfind(" (")));
  }
  // A jump to freed memory goes anywhere.
  if (!absl::StrContains(frame, " from ") || address.size() < 3) return "??";
  // Only the place within a page is the same in each run.
  return std::string(frame.substr(frame.rfind('/') + 1)) + "+0x" +
         std::string(address.substr(address.size() - 3));
}

}  // namespace

std::string TopFrames(const std::string& backtraces) {
  constexpr int kFrames = 3;
  constexpr char kHandler[] = "<signal handler called>";
  const std::size_t trap = backtraces.find(kHandler);
  if (trap == backtraces.npos) return "";
  // A handler of the driver's may have raised the signal again.
  const std::size_t first =
      backtraces.rfind(kHandler, backtraces.find("\nThread ", trap));
  std::istringstream lines(backtraces.substr(first));
  std::string frame;
  std::getline(lines, frame);
  std::string top;
  for (int count = 0; count < kFrames && std::getline(lines, frame) &&
                      frame.starts_with('#') &&
                      absl::StrContains(frame, " (") &&
                      !absl::StrContains(frame, "clguard::scripts::");) {
    if (IsOfCLibrary(frame)) continue;
    top += (count++ == 0 ? "" : " < ") + NameOfFrame(frame);
  }
  return top;
}

}  // namespace clguard::tools::check
