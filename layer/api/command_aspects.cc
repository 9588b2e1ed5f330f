#include "layer/api/command_aspects.h"

#include "layer/api/context_errors.h"

namespace clguard::api {
namespace {

objects::HostRegion Box(const void* pointer, size_t row, const size_t* size,
                        size_t row_pitch, size_t slice_pitch) {
  return objects::HostRegion::Box(reinterpret_cast<platform::Address>(pointer),
                                  row, size[1], size[2], row_pitch,
                                  slice_pitch);
}

}  // namespace

objects::HostRegion Rectangle::Region(cl_command_queue, cl_mem, cl_bool,
                                      const size_t*, const size_t* origin,
                                      const size_t* size, size_t, size_t,
                                      size_t row_pitch, size_t slice_pitch,
                                      const void* pointer, cl_uint,
                                      const cl_event*, cl_event*) {
  if (origin == nullptr || size == nullptr) return {};
  if (row_pitch == 0) row_pitch = size[0];
  if (slice_pitch == 0) slice_pitch = row_pitch * size[1];
  objects::HostRegion region =
      Box(pointer, size[0], size, row_pitch, slice_pitch);
  region.start += origin[2] * slice_pitch + origin[1] * row_pitch + origin[0];
  return region;
}

objects::HostRegion Pixels::Region(cl_command_queue, cl_mem image, cl_bool,
                                   const size_t*, const size_t* size,
                                   size_t row_pitch, size_t slice_pitch,
                                   const void* pointer, cl_uint,
                                   const cl_event*, cl_event*) {
  const objects::Record* const record = objects::Known(image);
  if (size == nullptr || record == nullptr ||
      record->type() != objects::Type::kImage) {
    return {};
  }
  const HeldErrors the_enqueue_will_say;
  const auto element = objects::Query<size_t>(objects::own.clGetImageInfo,
                                              image, CL_IMAGE_ELEMENT_SIZE);
  // Its second dimension counts slices.
  if (slice_pitch != 0 && objects::Query<cl_mem_object_type>(
                              objects::own.clGetMemObjectInfo, image,
                              CL_MEM_TYPE) == CL_MEM_OBJECT_IMAGE1D_ARRAY) {
    row_pitch = slice_pitch;
  }
  return Box(pointer, size[0] * element, size, row_pitch, slice_pitch);
}

}  // namespace clguard::api
