// Memory objects and allocations, as far as validation must know them.

#ifndef CLGUARD_LAYER_CHECKS_MEMORY_H_
#define CLGUARD_LAYER_CHECKS_MEMORY_H_

#include <array>
#include <memory>
#include <vector>

#include "layer/checks/buffer_overrun.h"
#include "layer/checks/failed_call.h"
#include "layer/checks/unordered_access.h"
#include "layer/checks/use_while_mapped.h"

namespace clguard::checks {

// The bytes of a buffer or an image that has no parent, or of an allocation.
// All that changes is guarded by locks::checks.
struct Memory {
  // Its regions are then addresses, and its history is the host's.
  bool is_on_host = false;
  StackId made = report::kNoStack;
  // Programs map such a buffer for reading just to have pinned memory.
  bool is_only_staging = false;

  History history;
  ByteSet written;
  Mappings mappings;
  std::shared_ptr<RedZone> red_zone;
  std::shared_ptr<const Failure> lost;      // A command that was to write it.
  std::shared_ptr<const Signature> writer;  // The last, if that was a kernel.
};

// What a handle, or a pointer into an allocation, stands for. Never changed.
struct View {
  std::shared_ptr<Memory> memory;
  objects::Type type;
  const void* handle;
  cl_mem_flags flags;  // With those that it inherits.
  Region whole;

  // Of an image: the bytes of a pixel, and the three coordinates' limits.
  std::size_t element = 0;
  std::array<std::size_t, 3> extent{};
  std::size_t row_pitch = 0;
  std::size_t slice_pitch = 0;
  cl_mem_object_type shape = CL_MEM_OBJECT_BUFFER;
};

// Null unless the pointer is into SVM or USM.
std::shared_ptr<const View> AllocationViewAt(const void* pointer)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::checks);

// The checkers.
void CreateBuffer(Call& call, cl_context context, cl_mem_flags flags,
                  std::size_t size, void* host);
void CreateBufferWithProperties(Call& call, cl_context context,
                                const cl_mem_properties* properties,
                                cl_mem_flags flags, std::size_t size,
                                void* host);
void CreateSubBuffer(Call& call, cl_mem parent, cl_mem_flags flags,
                     cl_buffer_create_type type, const void* place);
void CreateImage(Call& call, cl_context context, cl_mem_flags flags,
                 const cl_image_format* format, const cl_image_desc* shape,
                 void* host);
void CreateImageWithProperties(Call& call, cl_context context,
                               const cl_mem_properties* properties,
                               cl_mem_flags flags,
                               const cl_image_format* format,
                               const cl_image_desc* shape, void* host);
void CreateImage2D(Call& call, cl_context context, cl_mem_flags flags,
                   const cl_image_format* format, std::size_t width,
                   std::size_t height, std::size_t row_pitch, void* host);
void CreateImage3D(Call& call, cl_context context, cl_mem_flags flags,
                   const cl_image_format* format, std::size_t width,
                   std::size_t height, std::size_t depth, std::size_t row_pitch,
                   std::size_t slice_pitch, void* host);

// The checker of any other call, which may make a view that validation does not
// know.
void Observe(Call& call);

// For a call that may write to its memory objects in ways that no checker
// follows.
void NoteUnknownWrites(const Call& call);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_MEMORY_H_
