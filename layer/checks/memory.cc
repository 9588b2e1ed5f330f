#include "layer/checks/memory.h"

#include "absl/strings/str_format.h"
#include "layer/checks/causes.h"
#include "layer/checks/host_overrun.h"
#include "layer/checks/padding.h"
#include "layer/checks/side_table.h"
#include "layer/objects/allocations.h"
#include "layer/objects/lifetime.h"

namespace clguard::checks {
namespace {

using objects::Type;

constexpr cl_mem_flags kFromHost = CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;

cl_mem_flags Inherit(cl_mem_flags own, cl_mem_flags parents) {
  constexpr auto kGroups = std::to_array<cl_mem_flags>(
      {CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY,
       CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY});
  for (const cl_mem_flags group : kGroups) {
    if ((own & group) == 0) own |= parents & group;
  }
  return own;
}

// 0 for a format that is an extension's.
std::size_t ElementSize(const cl_image_format& format) {
  const auto channels = [&](std::size_t each) -> std::size_t {
    switch (format.image_channel_order) {
      case CL_R:
      case CL_A:
      case CL_INTENSITY:
      case CL_LUMINANCE:
      case CL_DEPTH:
        return each;
      case CL_RG:
      case CL_RA:
        return 2 * each;
      case CL_RGBA:
      case CL_BGRA:
      case CL_ARGB:
      case CL_ABGR:
      case CL_sRGBA:
      case CL_sBGRA:
        return 4 * each;
      default:
        return 0;
    }
  };
  switch (format.image_channel_data_type) {
    case CL_SNORM_INT8:
    case CL_UNORM_INT8:
    case CL_SIGNED_INT8:
    case CL_UNSIGNED_INT8:
      return channels(1);
    case CL_SNORM_INT16:
    case CL_UNORM_INT16:
    case CL_SIGNED_INT16:
    case CL_UNSIGNED_INT16:
    case CL_HALF_FLOAT:
      return channels(2);
    case CL_SIGNED_INT32:
    case CL_UNSIGNED_INT32:
    case CL_FLOAT:
      return channels(4);
    case CL_UNORM_SHORT_565:
    case CL_UNORM_SHORT_555:
      return 2;
    case CL_UNORM_INT_101010:
    case CL_UNORM_INT_101010_2:
      return 4;
    default:
      return 0;
  }
}

// Gives the view its extent, and its layout from address 0.
void LayOut(View& image, const cl_image_desc& shape) {
  image.shape = shape.image_type;
  image.extent = {shape.image_width, 1, 1};
  std::size_t row_pitch = shape.image_row_pitch;
  switch (shape.image_type) {
    case CL_MEM_OBJECT_IMAGE1D_ARRAY:
      image.extent[1] = shape.image_array_size;
      if (shape.image_slice_pitch != 0) row_pitch = shape.image_slice_pitch;
      break;
    case CL_MEM_OBJECT_IMAGE2D:
      image.extent[1] = shape.image_height;
      break;
    case CL_MEM_OBJECT_IMAGE2D_ARRAY:
      image.extent = {shape.image_width, shape.image_height,
                      shape.image_array_size};
      break;
    case CL_MEM_OBJECT_IMAGE3D:
      image.extent = {shape.image_width, shape.image_height, shape.image_depth};
      break;
    default:
      break;
  }
  image.whole = Region::Box(0, image.extent[0] * image.element, image.extent[1],
                            image.extent[2], row_pitch,
                            image.extent[2] > 1 ? shape.image_slice_pitch : 0);
  image.row_pitch =
      row_pitch != 0 ? row_pitch : image.extent[0] * image.element;
  image.slice_pitch = image.extent[2] > 1 && shape.image_slice_pitch != 0
                          ? shape.image_slice_pitch
                          : image.row_pitch * image.extent[1];
}

void CheckHostSide(Call& call, cl_mem_flags flags, Region region,
                   const void* host) {
  if ((flags & kFromHost) == 0 || host == nullptr) return;
  region.start = reinterpret_cast<Address>(host);
  CheckHostRange(call, region,
                 (flags & CL_MEM_USE_HOST_PTR) != 0 ? "CL_MEM_USE_HOST_PTR"
                                                    : "CL_MEM_COPY_HOST_PTR");
}

// For the new object that the call returned.
void AddView(const Call& call, View view) {
  view.handle = call.result;
  const Guard guard(locks::checks);
  Remember(static_cast<cl_mem>(call.result),
           std::make_shared<const View>(std::move(view)));
}

// Properties may import the memory from elsewhere.
void AddRoot(const Call& call, View view, const void* host, bool is_imported,
             std::shared_ptr<RedZone> red_zone = nullptr) {
  Memory& memory = *(view.memory = std::make_shared<Memory>());
  memory.is_on_host = (view.flags & CL_MEM_USE_HOST_PTR) != 0;
  if (memory.is_on_host) view.whole.start = reinterpret_cast<Address>(host);
  if (const objects::Record* record =
          objects::Known(static_cast<cl_mem>(call.result))) {
    memory.made = record->made();
  }
  memory.is_only_staging = (view.flags & CL_MEM_ALLOC_HOST_PTR) != 0;
  if (is_imported || host != nullptr) memory.written.Add(0, UINTPTR_MAX);
  memory.red_zone = std::move(red_zone);
  AddView(call, std::move(view));
}

bool IsEmpty(const cl_mem_properties* properties) {
  return properties == nullptr || *properties == 0;
}

}  // namespace

std::shared_ptr<const View> AllocationViewAt(const void* pointer) {
  objects::Record* const record = objects::AllocationAt(pointer);
  if (record == nullptr) return nullptr;
  auto& table = The<SideTable<const View>>();
  if (auto known = table.Find(record)) return known;
  const void* const start = objects::HandleOf(*record);
  auto view = std::make_shared<const View>(View{
      std::make_shared<Memory>(), record->type(), start, 0,
      Region::Of(start, static_cast<std::size_t>(objects::Bytes(*record)))});
  view->memory->is_on_host = true;
  view->memory->written.Add(0, UINTPTR_MAX);
  table.Put(record, view);
  return view;
}

void CreateBuffer(Call& call, cl_context context, cl_mem_flags flags,
                  std::size_t size, void* host) {
  CreateBufferWithProperties(call, context, nullptr, flags, size, host);
}

void CreateBufferWithProperties(Call& call, cl_context context,
                                const cl_mem_properties* properties,
                                cl_mem_flags flags, std::size_t size,
                                void* host) {
  CheckHostSide(call, flags, {0, size}, host);
  Padding padding(context, flags, IsEmpty(properties) ? size : 0);
  if (!call.Go()) {
    call.cause = WhyNoBuffer(call.status(), context, flags, size, host);
    return;
  }
  auto* const buffer = static_cast<cl_mem>(call.result);
  AddRoot(call, {nullptr, Type::kBuffer, nullptr, flags, {0, size}}, host,
          !IsEmpty(properties),
          RedZoneOf(buffer, flags, size, padding.AddedTo(buffer)));
}

void CreateSubBuffer(Call& call, cl_mem parent, cl_mem_flags flags,
                     cl_buffer_create_type type, const void* place) {
  const auto whole = LockAndRecall<const View>(parent);
  if (whole == nullptr || type != CL_BUFFER_CREATE_TYPE_REGION ||
      place == nullptr) {
    return;
  }
  const auto& [origin, size] = *static_cast<const cl_buffer_region*>(place);
  call.cause = WhyOutside(*whole, origin, size);
  if (!call.cause.empty() && size != 0 && whole->type == Type::kBuffer &&
      whole->memory->red_zone) {
    return call.Answer(CL_INVALID_VALUE);
  }
  if (call.Go()) {
    AddView(call, {whole->memory,
                   Type::kSubBuffer,
                   nullptr,
                   Inherit(flags, whole->flags),
                   {whole->whole.start + origin, size}});
  } else if (call.cause.empty()) {
    call.cause = WhyNoSubBuffer(call.status(), parent, *whole, origin);
  }
}

void CreateImage(Call& call, cl_context context, cl_mem_flags flags,
                 const cl_image_format* format, const cl_image_desc* shape,
                 void* host) {
  CreateImageWithProperties(call, context, nullptr, flags, format, shape, host);
}

void CreateImageWithProperties(Call& call, cl_context context,
                               const cl_mem_properties* properties,
                               cl_mem_flags flags,
                               const cl_image_format* format,
                               const cl_image_desc* shape, void* host) {
  if (format == nullptr || shape == nullptr) return;
  View image{nullptr, Type::kImage, nullptr, flags, {}, ElementSize(*format)};
  LayOut(image, *shape);
  const bool is_followed = image.element != 0 && shape->num_mip_levels <= 1;
  if (is_followed) CheckHostSide(call, flags, image.whole, host);

  const auto parent = LockAndRecall<const View>(shape->buffer);
  if (parent != nullptr && parent->type != Type::kImage) {
    call.cause = WhyOutside(*parent, 0, image.row_pitch * image.extent[1]);
    if (!call.cause.empty() && is_followed && image.whole.bytes() != 0 &&
        parent->type == Type::kBuffer && parent->memory->red_zone) {
      return call.Answer(CL_INVALID_IMAGE_SIZE);
    }
  }
  if (!call.Go()) {
    if (call.cause.empty()) {
      call.cause =
          WhyNoImage(call.status(), context, flags, *format, *shape, host);
    }
    return;
  }
  if (!is_followed) {
    if (shape->buffer != nullptr) {
      call.handles.push_back({Kind::kMem, shape->buffer});
    }
    return NoteUnknownWrites(call);
  }
  if (shape->buffer == nullptr) {
    return AddRoot(call, std::move(image), host, !IsEmpty(properties));
  }
  if (parent == nullptr) return;
  if (parent->type == Type::kImage) image = *parent;
  image.memory = parent->memory;
  image.flags = Inherit(flags, parent->flags);
  image.whole.start = parent->whole.start;
  AddView(call, std::move(image));
}

void CreateImage2D(Call& call, cl_context context, cl_mem_flags flags,
                   const cl_image_format* format, std::size_t width,
                   std::size_t height, std::size_t row_pitch, void* host) {
  cl_image_desc shape{};
  shape.image_type = CL_MEM_OBJECT_IMAGE2D;
  shape.image_width = width;
  shape.image_height = height;
  shape.image_row_pitch = row_pitch;
  CreateImage(call, context, flags, format, &shape, host);
}

void CreateImage3D(Call& call, cl_context context, cl_mem_flags flags,
                   const cl_image_format* format, std::size_t width,
                   std::size_t height, std::size_t depth, std::size_t row_pitch,
                   std::size_t slice_pitch, void* host) {
  cl_image_desc shape{};
  shape.image_type = CL_MEM_OBJECT_IMAGE3D;
  shape.image_width = width;
  shape.image_height = height;
  shape.image_depth = depth;
  shape.image_row_pitch = row_pitch;
  shape.image_slice_pitch = slice_pitch;
  CreateImage(call, context, flags, format, &shape, host);
}

void Observe(Call& call) {
  if (call.makes == Kind::kMem) NoteUnknownWrites(call);
}

void NoteUnknownWrites(const Call& call) {
  const Guard guard(locks::checks);
  for (const auto& [kind, handle] : call.handles) {
    const auto view = kind == Kind::kMem
                          ? The<SideTable<const View>>().Find(
                                objects::Known(handle, Kind::kMem))
                          : nullptr;
    if (view == nullptr) continue;
    view->memory->written.Add(view->whole);
    view->memory->lost = nullptr;
    if (view->memory->red_zone) Disarm(*view->memory->red_zone);
  }
}

}  // namespace clguard::checks
