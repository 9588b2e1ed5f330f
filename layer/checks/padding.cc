#include "layer/checks/padding.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "layer/objects/lookup.h"

namespace clguard::checks {
namespace {

constinit thread_local Padding* padding = nullptr;

std::size_t ZoneFor(std::size_t size) {
  return std::clamp<std::size_t>(size, 1024, 4096);
}

// This needs no lock, so it also holds during exit and after a fork.
void HidePadding(cl_mem mem, void* answer) {
  const objects::Record* record =
      IsJudging() ? objects::Find(mem) : objects::Peek(mem);
  // Oclgrind gives an image the size of its buffer.
  if (record != nullptr && record->type() == objects::Type::kImage) {
    record = record->parent();
  }
  if (record == nullptr || record->type() != objects::Type::kBuffer) return;
  const auto asked = static_cast<std::size_t>(record->extra().size());
  const std::size_t padded = asked + ZoneFor(asked);
  if (asked != 0 && std::memcmp(answer, &padded, sizeof padded) == 0) {
    std::memcpy(answer, &asked, sizeof asked);
  }
}

}  // namespace

cl_mem Padding::Create(auto create, cl_mem_flags flags, std::size_t size,
                       void* host) {
  Padding* const self = std::exchange(padding, nullptr);
  const bool copies = (flags & CL_MEM_COPY_HOST_PTR) != 0;
  if (self == nullptr || size != self->size_ || copies != (host != nullptr)) {
    return nullptr;
  }
  const std::unique_ptr<void, void (*)(void*)> longer(
      copies ? std::calloc(size + self->zone_, 1) : nullptr, std::free);
  if (copies && longer == nullptr) return nullptr;
  if (copies) std::memcpy(longer.get(), host, size);
  return self->padded_ = create(size + self->zone_, longer.get());
}

void InstallPadding(objects::Dispatch& next) {
  static constinit objects::Dispatch below{};
  below = next;
  next.clCreateBuffer = [](cl_context context, cl_mem_flags flags,
                           std::size_t size, void* host, cl_int* error) {
    const auto create = [&](std::size_t bytes, void* from) {
      return below.clCreateBuffer(context, flags, bytes, from, error);
    };
    cl_mem padded = Padding::Create(create, flags, size, host);
    return padded != nullptr ? padded : create(size, host);
  };
  next.clGetMemObjectInfo = [](cl_mem mem, cl_mem_info name, std::size_t size,
                               void* value, std::size_t* size_out) {
    const cl_int status =
        below.clGetMemObjectInfo(mem, name, size, value, size_out);
    if (status == CL_SUCCESS && name == CL_MEM_SIZE && value != nullptr) {
      HidePadding(mem, value);
    }
    return status;
  };
  if (next.clCreateBufferWithProperties == nullptr) return;
  next.clCreateBufferWithProperties =
      [](cl_context context, const cl_mem_properties* properties,
         cl_mem_flags flags, std::size_t size, void* host, cl_int* error) {
        const auto create = [&](std::size_t bytes, void* from) {
          return below.clCreateBufferWithProperties(context, properties, flags,
                                                    bytes, from, error);
        };
        cl_mem padded = Padding::Create(create, flags, size, host);
        return padded != nullptr ? padded : create(size, host);
      };
}

Padding::Padding(cl_context context, cl_mem_flags flags, std::size_t size)
    : size_(size) {
  constexpr std::size_t kLongestCopy = std::size_t{64} << 20;
  constexpr cl_mem_flags kHarmless =
      CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_ALLOC_HOST_PTR |
      CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY |
      CL_MEM_HOST_WRITE_ONLY;
  const objects::Record* const record = objects::Known(context);
  if (!Wants(FindingKind::kBufferOverrun) || !objects::MayAct() || size == 0 ||
      (flags & ~kHarmless) != 0 ||
      ((flags & CL_MEM_COPY_HOST_PTR) != 0 && size > kLongestCopy) ||
      !objects::IsLive(record, Kind::kContext) ||
      DriverOf(*record).version < 120) {
    return;
  }
  // With several devices, a probe could move the buffer from under a kernel.
  const auto devices = AskAll<std::vector<cl_device_id>>(
      driver.clGetContextInfo, context, CL_CONTEXT_DEVICES);
  if (devices.size() != 1) return;
  zone_ = ZoneFor(size);
  const auto limit = [&](cl_device_info name) {
    return Ask<cl_ulong>(driver.clGetDeviceInfo, devices[0], name);
  };
  const cl_ulong largest = limit(CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  const cl_ulong constant = limit(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
  if (size < largest && size + zone_ <= largest &&
      (size > constant || size + zone_ <= constant)) {
    padding = this;
  }
}

Padding::~Padding() { padding = nullptr; }

}  // namespace clguard::checks
