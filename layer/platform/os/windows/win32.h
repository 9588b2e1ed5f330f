// Small aids for calling Windows from inside a stranger's process.

#ifndef CLGUARD_LAYER_PLATFORM_OS_WINDOWS_WIN32_H_
#define CLGUARD_LAYER_PLATFORM_OS_WINDOWS_WIN32_H_

#include <windows.h>

#include <string>
#include <string_view>

#include "layer/platform/os/modules.h"

namespace clguard::platform {

// The layer works inside the program's calls, and leaves no trace in them.
class KeepLastError {
 public:
  ~KeepLastError() { SetLastError(error_); }

 private:
  DWORD error_ = GetLastError();
};

// Bad sequences become U+FFFD.
inline std::wstring Wide(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  wide.resize(static_cast<std::size_t>(
      MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size)));
  return wide;
}

inline std::string Narrow(std::wstring_view wide) {
  std::string text(wide.size() * 3, '\0');
  const int size = static_cast<int>(wide.size());
  text.resize(static_cast<std::size_t>(WideCharToMultiByte(
      CP_UTF8, 0, wide.data(), size, text.data(), size * 3, nullptr, nullptr)));
  return text;
}

// The text that `get(buffer, size)` stores, for calls that return its length.
template <class Get>
std::wstring LongText(Get get) {
  constexpr DWORD kLongest = 32768;  // Of a path, and of a variable.
  std::wstring text(kLongest, L'\0');
  text.resize(get(text.data(), kLongest));
  return text;
}

// Loaders read OPENCL_LAYERS in the program's code page, which may lack a
// letter of the path. Its 8.3 form, where the volume keeps one, has only ASCII.
inline std::wstring AsciiAlias(const std::wstring& path) {
  if (Narrow(path).size() == path.size()) return path;
  const std::wstring alias = LongText([&](wchar_t* text, DWORD size) {
    return GetShortPathNameW(path.c_str(), text, size);
  });
  return alias.empty() ? path : alias;
}

template <class Function>
Function* FunctionOf(HMODULE module, const char* name) {
  return reinterpret_cast<Function*>(
      reinterpret_cast<void*>(GetProcAddress(module, name)));
}

// For good. Returns false if no module is at that address.
inline bool KeepLoaded(Address address) {
  HMODULE module = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                                GET_MODULE_HANDLE_EX_FLAG_PIN,
                            reinterpret_cast<LPCWSTR>(address), &module) != 0;
}

// Such as "C:\Windows\".
inline std::string SystemRoot() {
  return Narrow(LongText(GetSystemWindowsDirectoryW)) + '\\';
}

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_WINDOWS_WIN32_H_
