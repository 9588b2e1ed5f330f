// A file that one process keeps current through memory, and others read.

#ifndef CLGUARD_LAYER_PLATFORM_OS_MAPPED_FILE_H_
#define CLGUARD_LAYER_PLATFORM_OS_MAPPED_FILE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <system_error>

namespace clguard::platform {

// Creates a file of zeros, and maps it for good. Its blocks are reserved, and
// it is read-only where others could cut it short, since a write that finds no
// block ends the process. No descriptor stays open. Fails if the file exists.
std::error_code MapNewFile(const std::string& path, std::size_t size,
                           void*& memory);

// Whether a process that made it that way still runs the same program.
bool IsMapped(const std::string& path);

// Changes when the file is copied, but not when it is renamed. 0 if unknown.
std::uint64_t FileIdentity(const std::string& path);

// Renames a file, or removes it if `to` is empty. It may be missing.
void MoveAside(const std::string& path, const std::string& to);

// A forked child shares its parent's mappings, until it does this to each.
// Windows has no such children.
void ReplaceWithZeros(void* memory, std::size_t size);
void InForkedChildren(void (*handler)());

}  // namespace clguard::platform

#endif  // CLGUARD_LAYER_PLATFORM_OS_MAPPED_FILE_H_
