// Buffers, images, pipes, samplers, SVM and USM, and the commands on them.
// Image copies, image fills and rectangle copies hold their objects but move no
// data.

#include <array>
#include <cstring>

#include "tests/fake_driver/extensions.h"
#include "tests/fake_driver/scheduler.h"

namespace fakecl {
namespace {

constexpr size_t kSharedSize = 256;  // Of whatever another API shares.

cl_mem MakeMemory(const char* kind, cl_context context, cl_mem_flags flags,
                  size_t size, void* host) {
  Require(size != 0, CL_INVALID_BUFFER_SIZE);
  const bool uses_host = (flags & CL_MEM_USE_HOST_PTR) != 0;
  const bool copies_host = (flags & CL_MEM_COPY_HOST_PTR) != 0;
  Require((host != nullptr) == (uses_host || copies_host), CL_INVALID_HOST_PTR);
  std::shared_ptr<char> storage = uses_host ? nullptr : Allocate(size);
  auto* memory = Make<_cl_mem>(kind, context);
  memory->flags = flags;
  memory->size = size;
  memory->data = uses_host ? static_cast<char*>(host) : storage.get();
  memory->storage = std::move(storage);
  if (copies_host && host != nullptr) std::memcpy(memory->data, host, size);
  return memory;
}

cl_mem MakeView(const char* kind, cl_mem parent, size_t offset, size_t size) {
  Require(offset + size <= parent->size, CL_INVALID_VALUE);
  auto* view = Make<_cl_mem>(kind, parent);
  view->flags = parent->flags;
  view->parent = parent;
  view->storage = parent->storage;
  view->data = parent->data + offset;
  view->offset = offset;
  view->size = size;
  return view;
}

cl_mem CreateBuffer(Call&, cl_context context, cl_mem_flags flags, size_t size,
                    void* host) {
  return MakeMemory("buffer", context, flags, size, host);
}

cl_mem CreateBufferWithProperties(Call&, cl_context context, const void*,
                                  cl_mem_flags flags, size_t size, void* host) {
  return MakeMemory("buffer", context, flags, size, host);
}

cl_mem ImportMemory(Call&, cl_context context, cl_mem_flags flags, const void*,
                    void* host, size_t size) {
  return MakeMemory("buffer", context, flags | CL_MEM_USE_HOST_PTR, size, host);
}

cl_mem CreateSubBuffer(Call&, cl_mem parent, cl_mem_flags,
                       cl_buffer_create_type, const void* info) {
  Require(parent->parent == nullptr, CL_INVALID_MEM_OBJECT);
  Require(info != nullptr, CL_INVALID_VALUE);
  const auto* region = static_cast<const cl_buffer_region*>(info);
  return MakeView("sub-buffer", parent, region->origin, region->size);
}

constexpr cl_image_format kFormats[] = {
    {CL_RGBA, CL_UNORM_INT8}, {CL_RGBA, CL_UNSIGNED_INT8}, {CL_RGBA, CL_FLOAT}};

void GetImageFormats(Call&, cl_context, cl_mem_flags, cl_mem_object_type,
                     cl_uint capacity, cl_image_format* formats,
                     cl_uint* count) {
  constexpr cl_uint kCount = std::size(kFormats);
  if (formats != nullptr)
    std::copy_n(kFormats, std::min(capacity, kCount), formats);
  if (count != nullptr) *count = kCount;
}

cl_mem CreateImage(Call& call, cl_context context, cl_mem_flags flags,
                   const cl_image_format* format, const cl_image_desc* shape,
                   void* host) {
  Require(format != nullptr, CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
  Require(shape != nullptr, CL_INVALID_IMAGE_DESCRIPTOR);
  Require(format->image_channel_order == CL_RGBA,
          CL_IMAGE_FORMAT_NOT_SUPPORTED);
  const size_t pixel = format->image_channel_data_type == CL_FLOAT ? 16 : 4;
  const size_t height = std::max<size_t>(shape->image_height, 1);
  const size_t size = pixel * shape->image_width * height *
                      std::max<size_t>(shape->image_depth, 1);
  if (shape->buffer != nullptr) call.Read(shape->buffer);
  cl_mem image = shape->buffer != nullptr
                     ? MakeView("image", shape->buffer, 0, size)
                     : MakeMemory("image", context, flags, size, host);
  image->mem_type = shape->image_type;
  image->pixel_size = pixel;
  image->width = shape->image_width;
  image->height = height;
  return image;
}

cl_mem CreateImageWithProperties(Call& call, cl_context context, const void*,
                                 cl_mem_flags flags,
                                 const cl_image_format* format,
                                 const cl_image_desc* shape, void* host) {
  return CreateImage(call, context, flags, format, shape, host);
}

cl_mem CreateImage3D(Call& call, cl_context context, cl_mem_flags flags,
                     const cl_image_format* format, size_t width, size_t height,
                     size_t depth, size_t, size_t, void* host) {
  cl_image_desc shape = {};
  shape.image_type = depth == 0 ? CL_MEM_OBJECT_IMAGE2D : CL_MEM_OBJECT_IMAGE3D;
  shape.image_width = width;
  shape.image_height = height;
  shape.image_depth = depth;
  return CreateImage(call, context, flags, format, &shape, host);
}

cl_mem CreateImage2D(Call& call, cl_context context, cl_mem_flags flags,
                     const cl_image_format* format, size_t width, size_t height,
                     size_t, void* host) {
  return CreateImage3D(call, context, flags, format, width, height, 0, 0, 0,
                       host);
}

cl_mem CreatePipe(Call&, cl_context context, cl_mem_flags, cl_uint packet,
                  cl_uint packets) {
  cl_mem pipe =
      MakeMemory("pipe", context, 0, size_t{packet} * packets, nullptr);
  pipe->mem_type = CL_MEM_OBJECT_PIPE;
  pipe->pixel_size = packet;
  return pipe;
}

cl_mem ShareBuffer(Call&, cl_context context) {
  cl_mem buffer = MakeMemory("buffer", context, 0, kSharedSize, nullptr);
  buffer->shared_with_gl = true;
  return buffer;
}

cl_mem ShareImage(Call& call, cl_context context) {
  return CreateImage2D(call, context, 0, kFormats, 8, 8, 0, nullptr);
}

cl_mem CreateBufferNv(Call&, cl_context context, cl_mem_flags flags,
                      cl_bitfield, size_t size, void* host) {
  return MakeMemory("buffer", context, flags, size, host);
}

cl_mem ViewAsImage(Call&, cl_context, cl_mem image) {
  return MakeView("image", image, 0, image->size);
}

cl_mem ViewAsBuffer(Call&, cl_context, cl_mem image) {
  return MakeView("buffer", image, 0, image->size);
}

void MakeResident(Call& call, cl_command_queue, cl_uint, const cl_mem*,
                  cl_bool blocking) {
  Submit(call, CL_COMMAND_MIGRATE_MEM_OBJECTS, {}, blocking);
}

void ReleaseMemory(Call& call, cl_mem memory) {
  if (Has(Quirk::kDestructorsWait) && memory->references == 1 &&
      !memory->destructor_callbacks.empty()) {
    for (cl_command_queue queue : State().busy_queues) Flush(queue);
    WaitUntil(call, [] { return State().busy_queues.empty(); });
  }
  DropReference(memory);
}

void ReleaseSampler(Call& call, cl_sampler sampler) {
  while (Has(Quirk::kHangInRelease)) Sleep(call.lock, 1'000'000);
  DropReference(sampler);
}

void GetMemoryInfo(Call& call, cl_mem memory, cl_uint name) {
  if (Has(Quirk::kOneThread) &&
      std::this_thread::get_id() != State().loading_thread) {
    Die("a query came on another thread");
  }
  switch (name) {
    case CL_MEM_TYPE:
      return call.Answer<cl_mem_object_type>(memory->mem_type);
    case CL_MEM_FLAGS:
      return call.Answer<cl_mem_flags>(memory->flags);
    case CL_MEM_SIZE:
      return call.Answer<size_t>(memory->size);
    case CL_MEM_OFFSET:
      return call.Answer<size_t>(memory->offset);
    case CL_MEM_HOST_PTR:
      return call.Answer<void*>(memory->storage ? nullptr : memory->data);
    case CL_MEM_MAP_COUNT:
      return call.Answer<cl_uint>(
          static_cast<cl_uint>(memory->mappings.size()));
    case CL_MEM_ASSOCIATED_MEMOBJECT:
    case CL_IMAGE_BUFFER:
      return call.Answer<cl_mem>(memory->parent);
    case CL_IMAGE_WIDTH:
      return call.Answer<size_t>(memory->width);
    case CL_IMAGE_HEIGHT:
      return call.Answer<size_t>(memory->height);
    case CL_IMAGE_ELEMENT_SIZE:
      return call.Answer<size_t>(memory->pixel_size);
    case CL_IMAGE_ROW_PITCH:
      return call.Answer<size_t>(memory->pixel_size * memory->width);
    case CL_PIPE_PACKET_SIZE:
      return call.Answer<cl_uint>(static_cast<cl_uint>(memory->pixel_size));
    default:
      return GetBasicInfo<CL_MEM_REFERENCE_COUNT, CL_MEM_CONTEXT>(call, memory,
                                                                  name);
  }
}

cl_sampler CreateSampler(Call&, cl_context context) {
  return Make<_cl_sampler>("sampler", context);
}

char* Bytes(cl_mem memory, size_t offset, size_t size) {
  Require(offset + size <= memory->size, CL_INVALID_VALUE);
  return memory->data + offset;
}

template <cl_command_type kType>
void Copy(Call& call, cl_command_queue, cl_bool blocking, void* to,
          const void* from, size_t size) {
  Require(to != nullptr && from != nullptr, CL_INVALID_VALUE);
  UsePointer(call, to);
  UsePointer(call, from);
  Work work;
  work.run = [=] { std::memmove(to, from, size); };
  Submit(call, kType, work, blocking);
}

template <cl_command_type kType>
void Fill(Call& call, cl_command_queue, void* to, const void* pattern,
          size_t pattern_size, size_t size) {
  Require(to != nullptr && pattern != nullptr && pattern_size != 0 &&
              size % pattern_size == 0,
          CL_INVALID_VALUE);
  UsePointer(call, to);
  Work work;
  work.run = [=, bytes = std::string(static_cast<const char*>(pattern),
                                     pattern_size)] {
    for (size_t at = 0; at < size; at += pattern_size) {
      bytes.copy(static_cast<char*>(to) + at, pattern_size);
    }
  };
  Submit(call, kType, work);
}

void ReadBuffer(Call& call, cl_command_queue queue, cl_mem buffer,
                cl_bool blocking, size_t offset, size_t size, void* host) {
  Copy<CL_COMMAND_READ_BUFFER>(call, queue, blocking, host,
                               Bytes(buffer, offset, size), size);
}

void WriteBuffer(Call& call, cl_command_queue queue, cl_mem buffer,
                 cl_bool blocking, size_t offset, size_t size,
                 const void* host) {
  void* const to = Bytes(buffer, offset, size);
  if (!blocking || !Has(Quirk::kEarlyWrite)) {
    return Copy<CL_COMMAND_WRITE_BUFFER>(call, queue, blocking, to, host, size);
  }
  Work work;
  work.run = [=, bytes = std::string(static_cast<const char*>(host), size)] {
    bytes.copy(static_cast<char*>(to), size);
  };
  Submit(call, CL_COMMAND_WRITE_BUFFER, work);
  Flush(queue);
}

void CopyBuffer(Call& call, cl_command_queue queue, cl_mem from, cl_mem to,
                size_t from_offset, size_t to_offset, size_t size) {
  Copy<CL_COMMAND_COPY_BUFFER>(call, queue, CL_FALSE,
                               Bytes(to, to_offset, size),
                               Bytes(from, from_offset, size), size);
}

void FillBuffer(Call& call, cl_command_queue queue, cl_mem buffer,
                const void* pattern, size_t pattern_size, size_t offset,
                size_t size) {
  Fill<CL_COMMAND_FILL_BUFFER>(call, queue, Bytes(buffer, offset, size),
                               pattern, pattern_size, size);
}

void Memset(Call& call, cl_command_queue queue, void* to, cl_int value,
            size_t size) {
  const auto byte = static_cast<char>(value);
  Fill<CL_COMMAND_MEMFILL_INTEL>(call, queue, to, &byte, 1, size);
}

// In bytes, rows and slices.
using Extent = std::array<size_t, 3>;

Extent ExtentOf(const size_t* values, size_t pixel_size) {
  Require(values != nullptr, CL_INVALID_VALUE);
  return {values[0] * pixel_size, values[1], values[2]};
}

struct Box {
  Box(const void* base, const Extent& origin, const Extent& region,
      size_t row_pitch, size_t slice_pitch)
      : row(row_pitch != 0 ? row_pitch : region[0]),
        slice(slice_pitch != 0 ? slice_pitch : row * region[1]),
        start(static_cast<char*>(const_cast<void*>(base)) + origin[0] +
              origin[1] * row + origin[2] * slice) {}

  size_t row;
  size_t slice;
  char* start;
};

Box BoxIn(cl_mem image, const size_t* origin) {
  const size_t row = image->pixel_size * image->width;
  return {image->data,
          ExtentOf(origin, image->pixel_size),
          {},
          row,
          row * image->height};
}

void CopyBox(Call& call, cl_command_type type, cl_bool blocking, Box device,
             Box host, Extent region) {
  const bool reads =
      type == CL_COMMAND_READ_IMAGE || type == CL_COMMAND_READ_BUFFER_RECT;
  Work work;
  work.run = [region, to = reads ? host : device,
              from = reads ? device : host] {
    for (size_t z = 0; z < region[2]; ++z) {
      for (size_t y = 0; y < region[1]; ++y) {
        std::memcpy(to.start + z * to.slice + y * to.row,
                    from.start + z * from.slice + y * from.row, region[0]);
      }
    }
  };
  Submit(call, type, work, blocking);
}

template <cl_command_type kType>
void TransferRect(Call& call, cl_command_queue, cl_mem buffer, cl_bool blocking,
                  const size_t* origin, const size_t* host_origin,
                  const size_t* size, size_t row, size_t slice, size_t host_row,
                  size_t host_slice, const void* host) {
  const Extent region = ExtentOf(size, 1);
  CopyBox(call, kType, blocking,
          {buffer->data, ExtentOf(origin, 1), region, row, slice},
          {host, ExtentOf(host_origin, 1), region, host_row, host_slice},
          region);
}

void CopyRect(Call& call, cl_command_queue, cl_mem from, cl_mem to,
              const size_t* from_origin, const size_t* to_origin,
              const size_t* size, size_t from_row, size_t from_slice,
              size_t to_row, size_t to_slice) {
  const Extent region = ExtentOf(size, 1);
  CopyBox(call, CL_COMMAND_COPY_BUFFER_RECT, CL_FALSE,
          {to->data, ExtentOf(to_origin, 1), region, to_row, to_slice},
          {from->data, ExtentOf(from_origin, 1), region, from_row, from_slice},
          region);
}

template <cl_command_type kType>
void TransferImage(Call& call, cl_command_queue, cl_mem image, cl_bool blocking,
                   const size_t* origin, const size_t* size, size_t row,
                   size_t slice, const void* host) {
  const Extent region = ExtentOf(size, image->pixel_size);
  CopyBox(call, kType, blocking, BoxIn(image, origin),
          {host, {}, region, row, slice}, region);
}

// As in PoCL, an open mapping holds its object.
void* Map(Call& call, cl_command_type type, cl_mem memory, cl_bool blocking,
          void* pointer) {
  Submit(call, type, {}, blocking);
  memory->mappings.emplace(pointer, Make<Mapping>("mapping", memory));
  return pointer;
}

void* MapBuffer(Call& call, cl_command_queue, cl_mem buffer, cl_bool blocking,
                cl_map_flags, size_t offset, size_t size) {
  return Map(call, CL_COMMAND_MAP_BUFFER, buffer, blocking,
             Bytes(buffer, offset, size));
}

void* MapImage(Call& call, cl_command_queue, cl_mem image, cl_bool blocking,
               cl_map_flags, const size_t* origin, const size_t*, size_t* row,
               size_t* slice) {
  Require(row != nullptr, CL_INVALID_VALUE);
  const Box box = BoxIn(image, origin);
  *row = box.row;
  if (slice != nullptr) *slice = box.slice;
  return Map(call, CL_COMMAND_MAP_IMAGE, image, blocking, box.start);
}

void Unmap(Call& call, cl_command_queue, cl_mem memory, void* pointer) {
  const auto found = memory->mappings.find(pointer);
  Require(found != memory->mappings.end(), CL_INVALID_VALUE);
  call.objects.push_back(found->second);
  Submit(call, CL_COMMAND_UNMAP_MEM_OBJECT);
  DropReference(found->second);
  memory->mappings.erase(found);
}

void* AllocateShared(const char* kind, cl_context context, size_t size) {
  Require(size != 0, CL_INVALID_BUFFER_SIZE);
  const std::shared_ptr<char> storage = Allocate(size);
  auto* allocation = Make<Allocation>(kind, context);
  allocation->storage = storage;
  allocation->size = size;
  State().allocations[storage.get()] = allocation;
  return storage.get();
}

void* AllocateSvm(Call&, cl_context context, cl_bitfield, size_t size) {
  return AllocateShared("svm", context, size);
}

void* AllocateHostUsm(Call&, cl_context context, const void*, size_t size) {
  return AllocateShared("usm", context, size);
}

void* AllocateDeviceUsm(Call&, cl_context context, cl_device_id, const void*,
                        size_t size) {
  return AllocateShared("usm", context, size);
}

Allocation* AllocationAt(const void* pointer) {
  const auto found =
      State().allocations.find(static_cast<const char*>(pointer));
  if (found == State().allocations.end()) {
    Die("free of " + Address(pointer) + ", which is not allocated");
  }
  return found->second;
}

void FreePointer(const void* pointer) {
  if (pointer == nullptr) return;
  Allocation* allocation = AllocationAt(pointer);
  if (allocation->holds != 0) {
    Die(std::string(allocation->kind) + " " + Address(pointer) +
        " was freed while a command uses it");
  }
  State().allocations.erase(allocation->storage.get());
  DropReference(allocation);
}

void BlockingFree(Call& call, cl_context, void* pointer) {
  if (pointer == nullptr) return;
  const Allocation* allocation = AllocationAt(pointer);
  for (cl_command_queue queue : State().busy_queues) Flush(queue);
  WaitUntil(call, [=] { return allocation->holds == 0; });
  FreePointer(pointer);
}

void Free(Call& call, cl_context context, void* pointer) {
  if (!Has(Quirk::kReleaseWaits)) return FreePointer(pointer);
  RequireOwnThread(call);
  BlockingFree(call, context, pointer);
}

void SubmitFree(Call& call, cl_command_queue queue, cl_uint count, void** list,
                void(CL_CALLBACK* callback)(cl_command_queue, cl_uint, void**,
                                            void*),
                void* user_data) {
  Require((count == 0) == (list == nullptr), CL_INVALID_VALUE);
  std::vector<void*> pointers(list, list + count);
  Work work;
  if (callback != nullptr) {
    work.run = [=]() mutable {
      callback(queue, count, pointers.data(), user_data);
    };
  } else {
    work.finish = [=] {
      std::for_each(pointers.begin(), pointers.end(), FreePointer);
    };
  }
  Submit(call, CL_COMMAND_SVM_FREE, work);
}

void MapSvm(Call& call, cl_command_queue, cl_bool blocking, cl_map_flags,
            void* pointer) {
  UsePointer(call, pointer);
  Submit(call, CL_COMMAND_SVM_MAP, {}, blocking);
}

template <cl_command_type kType>
void Touch(Call& call, cl_command_queue, const void* pointer) {
  UsePointer(call, pointer);
  Submit(call, kType);
}

void MigrateSvm(Call& call, cl_command_queue, cl_uint count,
                const void** pointers) {
  Require(count != 0 && pointers != nullptr, CL_INVALID_VALUE);
  for (cl_uint i = 0; i < count; ++i) UsePointer(call, pointers[i]);
  Submit(call, CL_COMMAND_SVM_MIGRATE_MEM);
}

constexpr auto kAcquire = SubmitInert<CL_COMMAND_ACQUIRE_GL_OBJECTS>;
constexpr auto kGiveBack = SubmitInert<CL_COMMAND_RELEASE_GL_OBJECTS>;

void AddSharingCalls() {
  FAKECL_BOTH(clCreateFromGLBuffer, ShareBuffer);
  FAKECL_BOTH(clCreateFromGLTexture, ShareImage);
  FAKECL_BOTH(clCreateFromGLTexture2D, ShareImage);
  FAKECL_BOTH(clCreateFromGLTexture3D, ShareImage);
  FAKECL_BOTH(clCreateFromGLRenderbuffer, ShareImage);
  FAKECL_BOTH(clCreateFromEGLImageKHR, ShareImage);
  FAKECL_NAMED_AS(VaSurfaceFn, clCreateFromVA_APIMediaSurfaceINTEL, ShareImage);
  FAKECL_NAMED_AS(Dx9SurfaceFn, clCreateFromDX9MediaSurfaceINTEL, ShareImage);
  FAKECL_SLOT(clGetGLObjectInfo, Accept);
  FAKECL_SLOT(clGetGLTextureInfo, Accept);
  FAKECL_BOTH(clEnqueueAcquireGLObjects, kAcquire);
  FAKECL_BOTH(clEnqueueReleaseGLObjects, kGiveBack);
  FAKECL_BOTH(clEnqueueAcquireEGLObjectsKHR, kAcquire);
  FAKECL_BOTH(clEnqueueReleaseEGLObjectsKHR, kGiveBack);
  FAKECL_NAMED(clEnqueueAcquireExternalMemObjectsKHR, kAcquire);
  FAKECL_NAMED(clEnqueueReleaseExternalMemObjectsKHR, kGiveBack);
  FAKECL_NAMED(clEnqueueAcquireGrallocObjectsIMG, kAcquire);
  FAKECL_NAMED(clEnqueueReleaseGrallocObjectsIMG, kGiveBack);
  FAKECL_NAMED_AS(SharedObjectsFn, clEnqueueAcquireDX9ObjectsINTEL, kAcquire);
  FAKECL_NAMED_AS(SharedObjectsFn, clEnqueueReleaseDX9ObjectsINTEL, kGiveBack);
  FAKECL_NAMED_AS(SharedObjectsFn, clEnqueueAcquireVA_APIMediaSurfacesINTEL,
                  kAcquire);
  FAKECL_NAMED_AS(SharedObjectsFn, clEnqueueReleaseVA_APIMediaSurfacesINTEL,
                  kGiveBack);
#ifdef _WIN32
  FAKECL_BOTH(clCreateFromD3D10BufferKHR, ShareBuffer);
  FAKECL_BOTH(clCreateFromD3D11BufferKHR, ShareBuffer);
  FAKECL_BOTH(clCreateFromD3D10Texture2DKHR, ShareImage);
  FAKECL_BOTH(clCreateFromD3D10Texture3DKHR, ShareImage);
  FAKECL_BOTH(clCreateFromD3D11Texture2DKHR, ShareImage);
  FAKECL_BOTH(clCreateFromD3D11Texture3DKHR, ShareImage);
  FAKECL_BOTH(clCreateFromDX9MediaSurfaceKHR, ShareImage);
  FAKECL_BOTH(clEnqueueAcquireD3D10ObjectsKHR, kAcquire);
  FAKECL_BOTH(clEnqueueReleaseD3D10ObjectsKHR, kGiveBack);
  FAKECL_BOTH(clEnqueueAcquireD3D11ObjectsKHR, kAcquire);
  FAKECL_BOTH(clEnqueueReleaseD3D11ObjectsKHR, kGiveBack);
  FAKECL_BOTH(clEnqueueAcquireDX9MediaSurfacesKHR, kAcquire);
  FAKECL_BOTH(clEnqueueReleaseDX9MediaSurfacesKHR, kGiveBack);
#endif
}

void AddPointerCalls() {
  FAKECL_SLOT(clSVMAlloc, AllocateSvm);
  FAKECL_SLOT(clSVMFree, Free);
  FAKECL_SLOT(clEnqueueSVMFree, SubmitFree);
  FAKECL_SLOT(clEnqueueSVMMemcpy, Copy<CL_COMMAND_SVM_MEMCPY>);
  FAKECL_SLOT(clEnqueueSVMMemFill, Fill<CL_COMMAND_SVM_MEMFILL>);
  FAKECL_SLOT(clEnqueueSVMMap, MapSvm);
  FAKECL_SLOT(clEnqueueSVMUnmap, Touch<CL_COMMAND_SVM_UNMAP>);
  FAKECL_SLOT(clEnqueueSVMMigrateMem, MigrateSvm);

  FAKECL_NAMED(clSVMAllocARM, AllocateSvm);
  FAKECL_NAMED(clSVMFreeARM, Free);
  FAKECL_NAMED(clEnqueueSVMFreeARM, SubmitFree);
  FAKECL_NAMED(clEnqueueSVMMemcpyARM, Copy<CL_COMMAND_SVM_MEMCPY_ARM>);
  FAKECL_NAMED(clEnqueueSVMMemFillARM, Fill<CL_COMMAND_SVM_MEMFILL_ARM>);
  FAKECL_NAMED(clEnqueueSVMMapARM, MapSvm);
  FAKECL_NAMED(clEnqueueSVMUnmapARM, Touch<CL_COMMAND_SVM_UNMAP_ARM>);

  FAKECL_NAMED(clHostMemAllocINTEL, AllocateHostUsm);
  FAKECL_NAMED(clDeviceMemAllocINTEL, AllocateDeviceUsm);
  FAKECL_NAMED(clSharedMemAllocINTEL, AllocateDeviceUsm);
  FAKECL_NAMED(clMemFreeINTEL, Free);
  FAKECL_NAMED(clMemBlockingFreeINTEL, BlockingFree);
  FAKECL_NAMED(clEnqueueMemsetINTEL, Memset);
  FAKECL_NAMED(clEnqueueMemFillINTEL, Fill<CL_COMMAND_MEMFILL_INTEL>);
  FAKECL_NAMED(clEnqueueMemcpyINTEL, Copy<CL_COMMAND_MEMCPY_INTEL>);
  FAKECL_NAMED(clEnqueueMigrateMemINTEL, Touch<CL_COMMAND_MIGRATEMEM_INTEL>);
  FAKECL_NAMED(clEnqueueMemAdviseINTEL, Touch<CL_COMMAND_MEMADVISE_INTEL>);
}

}  // namespace

void UsePointer(Call& call, const void* pointer) {
  const auto* byte = static_cast<const char*>(pointer);
  auto found = State().allocations.upper_bound(byte);
  if (found == State().allocations.begin()) return;
  --found;
  if (byte < found->first + found->second->size)
    call.objects.push_back(found->second);
}

void AddMemoryCalls() {
  FAKECL_SLOT(clCreateBuffer, CreateBuffer);
  FAKECL_NAMED_AS(CreateBufferFn, clCreateBufferFAKE, CreateBuffer);
  FAKECL_SLOT(clCreateBufferWithProperties, CreateBufferWithProperties);
  FAKECL_NAMED(clCreateBufferWithPropertiesINTEL, CreateBufferWithProperties);
  FAKECL_NAMED(clImportMemoryARM, ImportMemory);
  FAKECL_NAMED_AS(NvBufferFn, clCreateBufferNV, CreateBufferNv);
  FAKECL_NAMED_AS(ConvertImageFn, clConvertImageAMD, ViewAsImage);
  FAKECL_NAMED_AS(PlaneFn, clGetPlaneFromImageAMD, ViewAsImage);
  FAKECL_NAMED_AS(ImageBufferFn, clCreateBufferFromImageAMD, ViewAsBuffer);
  constexpr auto kInert = SubmitInert<CL_COMMAND_COPY_BUFFER>;
  FAKECL_NAMED_AS(CopyFn, clEnqueueCopyBufferP2PAMD, kInert);
  FAKECL_NAMED_AS(SignalFn<>, clEnqueueWaitSignalAMD, kInert);
  FAKECL_NAMED_AS(SignalFn<cl_ulong>, clEnqueueWriteSignalAMD, kInert);
  FAKECL_NAMED_AS(ResidentFn, clEnqueueMakeBuffersResidentAMD, MakeResident);
  FAKECL_NAMED_AS(CountersFn, clEnqueueBeginPerfCounterAMD, kInert);
  FAKECL_NAMED_AS(CountersFn, clEnqueueEndPerfCounterAMD, kInert);
  FAKECL_NAMED_AS(TraceFn<cl_uint>, clEnqueueThreadTraceCommandAMD, kInert);
  FAKECL_NAMED_AS(BindTraceFn, clEnqueueBindThreadTraceBufferAMD, kInert);
  FAKECL_SLOT(clCreateSubBuffer, CreateSubBuffer);
  FAKECL_SLOT(clGetSupportedImageFormats, GetImageFormats);
  FAKECL_SLOT(clCreateImage, CreateImage);
  FAKECL_SLOT(clCreateImageWithProperties, CreateImageWithProperties);
  FAKECL_SLOT(clCreateImage2D, CreateImage2D);
  FAKECL_SLOT(clCreateImage3D, CreateImage3D);
  FAKECL_SLOT(clCreatePipe, CreatePipe);
  FAKECL_SLOT(clRetainMemObject, Retain);
  FAKECL_SLOT(clReleaseMemObject, ReleaseMemory);
  FAKECL_SLOT(clGetMemObjectInfo, GetMemoryInfo);
  FAKECL_SLOT(clGetImageInfo, GetMemoryInfo);
  FAKECL_SLOT(clGetPipeInfo, GetMemoryInfo);
  FAKECL_SLOT(clSetMemObjectDestructorCallback, SetDestructor<cl_mem>);
  FAKECL_NAMED(clSetMemObjectDestructorAPPLE, SetDestructor<cl_mem>);

  FAKECL_SLOT(clCreateSampler, CreateSampler);
  FAKECL_SLOT(clCreateSamplerWithProperties, CreateSampler);
  FAKECL_SLOT(clRetainSampler, Retain);
  FAKECL_SLOT(clReleaseSampler, ReleaseSampler);
  FAKECL_SLOT(clGetSamplerInfo,
              (GetBasicInfo<CL_SAMPLER_REFERENCE_COUNT, CL_SAMPLER_CONTEXT>));

  FAKECL_SLOT(clEnqueueReadBuffer, ReadBuffer);
  FAKECL_SLOT(clEnqueueWriteBuffer, WriteBuffer);
  FAKECL_SLOT(clEnqueueCopyBuffer, CopyBuffer);
  FAKECL_SLOT(clEnqueueFillBuffer, FillBuffer);
  FAKECL_SLOT(clEnqueueReadBufferRect,
              TransferRect<CL_COMMAND_READ_BUFFER_RECT>);
  FAKECL_SLOT(clEnqueueWriteBufferRect,
              TransferRect<CL_COMMAND_WRITE_BUFFER_RECT>);
  FAKECL_SLOT(clEnqueueCopyBufferRect, CopyRect);
  FAKECL_SLOT(clEnqueueReadImage, TransferImage<CL_COMMAND_READ_IMAGE>);
  FAKECL_SLOT(clEnqueueWriteImage, TransferImage<CL_COMMAND_WRITE_IMAGE>);
  FAKECL_SLOT(clEnqueueCopyImage, SubmitInert<CL_COMMAND_COPY_IMAGE>);
  FAKECL_SLOT(clEnqueueCopyImageToBuffer,
              SubmitInert<CL_COMMAND_COPY_IMAGE_TO_BUFFER>);
  FAKECL_SLOT(clEnqueueCopyBufferToImage,
              SubmitInert<CL_COMMAND_COPY_BUFFER_TO_IMAGE>);
  FAKECL_SLOT(clEnqueueFillImage, SubmitInert<CL_COMMAND_FILL_IMAGE>);
  FAKECL_NAMED(clEnqueueGenerateMipmapIMG,
               SubmitInert<CL_COMMAND_GENERATE_MIPMAP_IMG>);
  FAKECL_SLOT(clEnqueueMapBuffer, MapBuffer);
  FAKECL_SLOT(clEnqueueMapImage, MapImage);
  FAKECL_SLOT(clEnqueueUnmapMemObject, Unmap);
  FAKECL_SLOT(clEnqueueMigrateMemObjects,
              SubmitInert<CL_COMMAND_MIGRATE_MEM_OBJECTS>);
  FAKECL_NAMED(clEnqueueMigrateMemObjectEXT,
               SubmitInert<CL_COMMAND_MIGRATE_MEM_OBJECT_EXT>);
  AddSharingCalls();
  AddPointerCalls();
}

}  // namespace fakecl
