#include "layer/platform/os/mapped_file.h"

#include <windows.h>

#include "layer/platform/os/windows/win32.h"

namespace clguard::platform {
namespace {

constexpr DWORD kShareAll =
    FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

HANDLE OpenShared(const std::string& path, DWORD access, DWORD sharing,
                  DWORD disposition) {
  return CreateFileW(Wide(path).c_str(), access, sharing, nullptr, disposition,
                     FILE_ATTRIBUTE_NORMAL, nullptr);
}

}  // namespace

// Windows itself reserves the blocks, and lets nobody cut a mapped file.
std::error_code MapNewFile(const std::string& path, std::size_t size,
                           void*& memory) {
  const KeepLastError keep;
  const HANDLE file =
      OpenShared(path, GENERIC_READ | GENERIC_WRITE, kShareAll, CREATE_NEW);
  if (file == INVALID_HANDLE_VALUE) {
    return {static_cast<int>(GetLastError()), std::system_category()};
  }
  const HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READWRITE, 0,
                                            static_cast<DWORD>(size), nullptr);
  memory = mapping ? MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, 0) : nullptr;
  const DWORD error = memory != nullptr ? ERROR_SUCCESS : GetLastError();
  if (mapping != nullptr) CloseHandle(mapping);
  CloseHandle(file);
  if (memory == nullptr) MoveAside(path, "");
  return {static_cast<int>(error), std::system_category()};
}

// A view that can write counts as a writer, whose handles are closed or not.
bool IsMapped(const std::string& path) {
  const KeepLastError keep;
  const HANDLE file = OpenShared(
      path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, OPEN_EXISTING);
  if (file == INVALID_HANDLE_VALUE) {
    return GetLastError() == ERROR_SHARING_VIOLATION;
  }
  CloseHandle(file);
  return false;
}

std::uint64_t FileIdentity(const std::string& path) {
  const KeepLastError keep;
  const HANDLE file = OpenShared(path, 0, kShareAll, OPEN_EXISTING);
  if (file == INVALID_HANDLE_VALUE) return 0;
  BY_HANDLE_FILE_INFORMATION facts{};
  GetFileInformationByHandle(file, &facts);
  CloseHandle(file);
  return std::uint64_t{facts.nFileIndexHigh} << 32 | facts.nFileIndexLow;
}

void MoveAside(const std::string& path, const std::string& to) {
  const KeepLastError keep;
  if (to.empty()) {
    DeleteFileW(Wide(path).c_str());
  } else {
    MoveFileExW(Wide(path).c_str(), Wide(to).c_str(),
                MOVEFILE_REPLACE_EXISTING);
  }
}

void ReplaceWithZeros(void* /*memory*/, std::size_t /*size*/) {}

void InForkedChildren(void (* /*handler*/)()) {}

}  // namespace clguard::platform
