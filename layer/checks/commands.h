// The way of every enqueue through the checks, and the checkers of all commands
// but kernels.

#ifndef CLGUARD_LAYER_CHECKS_COMMANDS_H_
#define CLGUARD_LAYER_CHECKS_COMMANDS_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "layer/checks/access.h"

namespace clguard::checks {

// Makes the call, unless it has been answered. `why_not` is asked if it fails
// with no cause known.
void Enqueue(Call& call, Command&& command,
             absl::FunctionRef<std::string()> why_not);

using Size = std::size_t;
using Triple = const std::size_t*;
using QueueHandle = cl_command_queue;

void ReadBuffer(Call& call, QueueHandle queue, cl_mem buffer, cl_bool blocking,
                Size offset, Size size, void* host);
void WriteBuffer(Call& call, QueueHandle queue, cl_mem buffer, cl_bool blocking,
                 Size offset, Size size, const void* host);
void CopyBuffer(Call& call, QueueHandle queue, cl_mem source, cl_mem target,
                Size source_offset, Size target_offset, Size size);
void FillBuffer(Call& call, QueueHandle queue, cl_mem buffer,
                const void* pattern, Size pattern_size, Size offset, Size size);
void MapBuffer(Call& call, QueueHandle queue, cl_mem buffer, cl_bool blocking,
               cl_map_flags flags, Size offset, Size size);

void ReadRectangle(Call& call, QueueHandle queue, cl_mem buffer,
                   cl_bool blocking, Triple origin, Triple host_origin,
                   Triple size, Size row_pitch, Size slice_pitch,
                   Size host_row_pitch, Size host_slice_pitch, void* host);
void WriteRectangle(Call& call, QueueHandle queue, cl_mem buffer,
                    cl_bool blocking, Triple origin, Triple host_origin,
                    Triple size, Size row_pitch, Size slice_pitch,
                    Size host_row_pitch, Size host_slice_pitch,
                    const void* host);
void CopyRectangle(Call& call, QueueHandle queue, cl_mem source, cl_mem target,
                   Triple source_origin, Triple target_origin, Triple size,
                   Size source_row_pitch, Size source_slice_pitch,
                   Size target_row_pitch, Size target_slice_pitch);

void ReadImage(Call& call, QueueHandle queue, cl_mem image, cl_bool blocking,
               Triple origin, Triple size, Size row_pitch, Size slice_pitch,
               void* host);
void WriteImage(Call& call, QueueHandle queue, cl_mem image, cl_bool blocking,
                Triple origin, Triple size, Size row_pitch, Size slice_pitch,
                const void* host);
void CopyImage(Call& call, QueueHandle queue, cl_mem source, cl_mem target,
               Triple source_origin, Triple target_origin, Triple size);
void CopyImageToBuffer(Call& call, QueueHandle queue, cl_mem image,
                       cl_mem buffer, Triple origin, Triple size, Size offset);
void CopyBufferToImage(Call& call, QueueHandle queue, cl_mem buffer,
                       cl_mem image, Size offset, Triple origin, Triple size);
void FillImage(Call& call, QueueHandle queue, cl_mem image, const void* colour,
               Triple origin, Triple size);
void MapImage(Call& call, QueueHandle queue, cl_mem image, cl_bool blocking,
              cl_map_flags flags, Triple origin, Triple size);
void Unmap(Call& call, QueueHandle queue, cl_mem mem, void* pointer);
void Migrate(Call& call, QueueHandle queue, cl_uint count, const cl_mem* mems,
             cl_mem_migration_flags flags);

// On SVM, USM and plain host memory.
void CopyPointers(Call& call, QueueHandle queue, cl_bool blocking, void* target,
                  const void* source, Size size);
void FillPointer(Call& call, QueueHandle queue, void* target,
                 const void* pattern, Size pattern_size, Size size);
void SetPointer(Call& call, QueueHandle queue, void* target, cl_int value,
                Size size);
void MapPointer(Call& call, QueueHandle queue, cl_bool blocking,
                cl_map_flags flags, void* pointer, Size size);
void UnmapPointer(Call& call, QueueHandle queue, void* pointer);

void EnqueueMarker(Call& call);
void EnqueueBarrier(Call& call);
// It orders nothing by itself, and may write to the objects that it names.
void EnqueueOpaque(Call& call);
// It may also order anything.
void EnqueueUnknown(Call& call);

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_COMMANDS_H_
