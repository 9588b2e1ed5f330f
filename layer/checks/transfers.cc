// The checkers of commands.h that read, write, copy, fill and map.

#include <array>

#include "absl/strings/str_format.h"
#include "layer/checks/causes.h"
#include "layer/checks/commands.h"
#include "layer/checks/host_overrun.h"
#include "layer/checks/memory.h"
#include "layer/checks/side_table.h"
#include "layer/objects/allocations.h"
#include "layer/objects/lifetime.h"

namespace clguard::checks {
namespace {

constexpr Effect kReads = Effect::kReads;
constexpr Effect kWrites = Effect::kWrites;

Effect EffectOfMap(cl_map_flags flags) {
  return (flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION)) != 0
             ? kWrites
             : kReads;
}

// Collects a command's accesses. What is wrong with one becomes the cause, in
// case the call fails.
class Transfer {
 public:
  explicit Transfer(Call& call, cl_bool blocking = CL_FALSE)
      : call_(call), command_{{call.name, call.stack()}} {
    command_.blocking = blocking != CL_FALSE;
  }

  Transfer& Bytes(Effect effect, cl_mem buffer, Size offset, Size size) {
    if (const auto view = ViewOf(buffer, false)) {
      Within(effect, view, {offset, size});
    }
    return *this;
  }

  Transfer& Rectangle(Effect effect, cl_mem buffer, Triple origin, Triple size,
                      Size row_pitch, Size slice_pitch) {
    const auto view = ViewOf(buffer, false);
    const auto region = RectangleAt(0, origin, size, row_pitch, slice_pitch);
    if (view && region) Within(effect, view, *region);
    return *this;
  }

  Transfer& Pixels(Effect effect, cl_mem image, Triple origin, Triple size) {
    const auto view = ViewOf(image, true);
    if (view == nullptr || !AreGiven(origin, size)) return *this;
    for (std::size_t i = 0; i < view->extent.size(); ++i) {
      if (size[i] > view->extent[i] || origin[i] > view->extent[i] - size[i]) {
        return Blame(absl::StrFormat(
            "in dimension %d, origin %d and size %d go past the image's %d", i,
            origin[i], size[i], view->extent[i]));
      }
    }
    image_ = view;
    pixels_ = {size[0] * view->element, size[1], size[2]};
    Add(effect, view,
        Region::Box(
            view->whole.start + origin[0] * view->element +
                origin[1] * view->row_pitch + origin[2] * view->slice_pitch,
            pixels_[0], size[1], size[2], view->row_pitch, view->slice_pitch));
    return *this;
  }

  // These two are the other side of Pixels.
  Transfer& PackedPixels(Effect effect, cl_mem buffer, Size offset) {
    return image_ ? Bytes(effect, buffer, offset,
                          pixels_[0] * pixels_[1] * pixels_[2])
                  : *this;
  }
  Transfer& HostPixels(Effect effect, const void* host, Size row_pitch,
                       Size slice_pitch) {
    if (image_ == nullptr) return *this;
    if (image_->shape == CL_MEM_OBJECT_IMAGE1D_ARRAY && slice_pitch != 0) {
      row_pitch = slice_pitch;
    }
    constexpr std::array<Size, 3> kZero{};
    return HostRectangle(effect, host, kZero.data(), pixels_.data(), row_pitch,
                         pixels_[2] > 1 ? slice_pitch : 0);
  }

  Transfer& HostRectangle(Effect effect, const void* host, Triple origin,
                          Triple size, Size row_pitch, Size slice_pitch) {
    const auto region = RectangleAt(reinterpret_cast<Address>(host), origin,
                                    size, row_pitch, slice_pitch);
    return region ? Host(effect, host, *region) : *this;
  }

  Transfer& Host(Effect effect, const void* host, Size size) {
    return Host(effect, host, Region::Of(host, size));
  }

  // Where that is SVM, it is the device that uses it.
  Transfer& Pointer(Effect effect, const void* pointer, Size size) {
    const std::size_t count = command_.accesses.size();
    Host(effect, pointer, size);
    if (command_.accesses.size() != count && objects::AnyAllocation()) {
      const Guard guard(locks::checks);
      command_.accesses.back().view = AllocationViewAt(pointer);
    }
    return *this;
  }

  // What the host would do to the object of the first access.
  Transfer& ByHost() {
    if (command_.accesses.empty() || !command_.accesses[0].view) return *this;
    const Access& access = command_.accesses[0];
    const bool reads = access.effect == kReads;
    if ((access.view->flags & CL_MEM_HOST_NO_ACCESS) != 0) {
      return Blame("the object has CL_MEM_HOST_NO_ACCESS");
    }
    if ((access.view->flags &
         (reads ? CL_MEM_HOST_WRITE_ONLY : CL_MEM_HOST_READ_ONLY)) != 0) {
      Blame(absl::StrFormat("the object has CL_MEM_HOST_%s_ONLY",
                            reads ? "WRITE" : "READ"));
    }
    return *this;
  }

  Transfer& Blame(const std::string& cause) {
    if (call_.cause.empty()) call_.cause = cause;
    return *this;
  }

  void Send() {
    // The driver may know an object that validation does not.
    if (is_partial_) NoteUnknownWrites(call_);
    Enqueue(call_, std::move(command_), [] { return std::string(); });
  }

  void SendCopy() {
    auto& both = command_.accesses;
    if (both.size() == 2) {
      if (both[0].effect != kReads) std::swap(both[0], both[1]);
      command_.copies = true;
    }
    const bool overlaps = command_.copies && call_.cause.empty() &&
                          both[0].view->memory == both[1].view->memory &&
                          FirstCommon(both[0].span, both[1].span);
    if (overlaps) Blame("the source and the target overlap");
    Send();
  }

  // `pointer` is null if the call returns it.
  void SendMap(const void* pointer = nullptr) {
    if (command_.accesses.size() == 1 && command_.accesses[0].view) {
      const Access& access = command_.accesses[0];
      command_.maps = std::make_shared<Mapping>(Mapping{
          access.view->memory, access.view->handle, access, command_, pointer});
    }
    ByHost().Send();
  }

  void SendUnmap(const std::shared_ptr<const View>& view, const void* pointer) {
    if (view != nullptr) {
      const StackId stack = call_.stack();
      const Guard guard(locks::checks);
      command_.unmaps = FindMapping(*view, pointer);
      if (command_.unmaps == nullptr) {
        call_.is_explained = Wants(FindingKind::kUseWhileMapped);
        call_.cause = "the pointer is not mapped from that object";
        if (call_.is_explained) {
          call_.faults.push_back(
              NotMapped({call_.name, stack}, *view, pointer));
        }
      } else if (command_.unmaps->access.effect == kWrites) {
        command_.accesses.push_back({command_.unmaps->access, view});
      }
    }
    Report(call_.faults);
    Send();
  }

 private:
  std::shared_ptr<const View> ViewOf(cl_mem mem, bool wants_image) {
    auto view = LockAndRecall<const View>(mem);
    if (view && (view->type == objects::Type::kImage) != wants_image) {
      Blame(wants_image ? "it was given a buffer in place of an image"
                        : "it was given an image in place of a buffer");
      view = nullptr;
    }
    is_partial_ |= view == nullptr;
    return view;
  }

  bool AreGiven(Triple origin, Triple size) {
    if (origin == nullptr || size == nullptr) {
      Blame("an origin or the region is null");
    } else if (size[0] == 0 || size[1] == 0 || size[2] == 0) {
      Blame(absl::StrFormat(
          "the region is %d by %d by %d, and an unused dimension must be 1",
          size[0], size[1], size[2]));
    } else {
      return true;
    }
    return false;
  }

  std::optional<Region> RectangleAt(Address base, Triple origin, Triple size,
                                    Size row_pitch, Size slice_pitch) {
    if (!AreGiven(origin, size)) return std::nullopt;
    if (row_pitch == 0) row_pitch = size[0];
    if (slice_pitch == 0) slice_pitch = row_pitch * size[1];
    const auto reach = [&](std::size_t i, Size pitch) {
      return (static_cast<double>(origin[i]) + static_cast<double>(size[i])) *
             static_cast<double>(pitch);
    };
    if (reach(0, 1) + reach(1, row_pitch) + reach(2, slice_pitch) >
        static_cast<double>(PTRDIFF_MAX)) {
      Blame("the rectangle is larger than any memory");
    } else if (row_pitch < size[0] || slice_pitch < row_pitch * size[1]) {
      Blame(absl::StrFormat(
          "the pitches %d and %d are too small for %d rows of %d bytes",
          row_pitch, slice_pitch, size[1], size[0]));
    } else {
      return Region::Box(
          base + origin[0] + origin[1] * row_pitch + origin[2] * slice_pitch,
          size[0], size[1], size[2], row_pitch, slice_pitch);
    }
    is_partial_ = true;
    return std::nullopt;
  }

  // `region` counts from the view's start.
  void Within(Effect effect, const std::shared_ptr<const View>& view,
              Region region) {
    const std::string outside =
        WhyOutside(*view, region.start, region.end() - region.start);
    if (outside.empty()) {
      region.start += view->whole.start;
      return Add(effect, view, region);
    }
    Blame(outside);
    // So that a later reader is known to miss it.
    if (effect == kWrites && region.row != 0) {
      command_.accesses.push_back(
          {{view->whole, {}, Effect::kMayWrite, false}, view});
    }
    // The driver would take the red zone for a part of the buffer.
    if (view->memory->red_zone && view->type == objects::Type::kBuffer &&
        (region.row != 0 || region.start > view->whole.row)) {
      call_.Answer(CL_INVALID_VALUE);
    }
  }

  Transfer& Host(Effect effect, const void* host, const Region& region) {
    if (host == nullptr) return Blame("the host pointer is null");
    if (!call_.cause.empty() || region.end() <= region.start) return *this;
    CheckHostRange(call_, region,
                   effect == kReads ? "the source" : "the target");
    Add(effect, nullptr, region);
    return *this;
  }

  void Add(Effect effect, const std::shared_ptr<const View>& view,
           const Region& region) {
    command_.accesses.push_back({Exactly(region, effect), view});
  }

  Call& call_;
  Command command_;
  bool is_partial_ = false;
  std::shared_ptr<const View> image_;
  std::array<Size, 3> pixels_{};  // The first in bytes.
};

// A map of fine-grained memory only waits.
std::shared_ptr<const View> MappableAt(const void* pointer) {
  const objects::Record* const allocation = objects::AllocationAt(pointer);
  if (!allocation || allocation->Has(objects::kSharedWithHost)) return nullptr;
  const Guard guard(locks::checks);
  return AllocationViewAt(pointer);
}

}  // namespace

void ReadBuffer(Call& call, QueueHandle /*queue*/, cl_mem buffer,
                cl_bool blocking, Size offset, Size size, void* host) {
  Transfer(call, blocking)
      .Bytes(kReads, buffer, offset, size)
      .ByHost()
      .Host(kWrites, host, size)
      .Send();
}

void WriteBuffer(Call& call, QueueHandle /*queue*/, cl_mem buffer,
                 cl_bool blocking, Size offset, Size size, const void* host) {
  Transfer(call, blocking)
      .Bytes(kWrites, buffer, offset, size)
      .ByHost()
      .Host(kReads, host, size)
      .Send();
}

void CopyBuffer(Call& call, QueueHandle /*queue*/, cl_mem source, cl_mem target,
                Size source_offset, Size target_offset, Size size) {
  Transfer(call)
      .Bytes(kReads, source, source_offset, size)
      .Bytes(kWrites, target, target_offset, size)
      .SendCopy();
}

void FillBuffer(Call& call, QueueHandle /*queue*/, cl_mem buffer,
                const void* /*pattern*/, Size pattern_size, Size offset,
                Size size) {
  Transfer(call)
      .Bytes(kWrites, buffer, offset, size)
      .Blame(WhyNoFill(pattern_size, offset, size))
      .Send();
}

void MapBuffer(Call& call, QueueHandle /*queue*/, cl_mem buffer,
               cl_bool blocking, cl_map_flags flags, Size offset, Size size) {
  Transfer(call, blocking)
      .Bytes(EffectOfMap(flags), buffer, offset, size)
      .SendMap();
}

void ReadRectangle(Call& call, QueueHandle /*queue*/, cl_mem buffer,
                   cl_bool blocking, Triple origin, Triple host_origin,
                   Triple size, Size row_pitch, Size slice_pitch,
                   Size host_row_pitch, Size host_slice_pitch, void* host) {
  Transfer(call, blocking)
      .Rectangle(kReads, buffer, origin, size, row_pitch, slice_pitch)
      .ByHost()
      .HostRectangle(kWrites, host, host_origin, size, host_row_pitch,
                     host_slice_pitch)
      .Send();
}

void WriteRectangle(Call& call, QueueHandle /*queue*/, cl_mem buffer,
                    cl_bool blocking, Triple origin, Triple host_origin,
                    Triple size, Size row_pitch, Size slice_pitch,
                    Size host_row_pitch, Size host_slice_pitch,
                    const void* host) {
  Transfer(call, blocking)
      .Rectangle(kWrites, buffer, origin, size, row_pitch, slice_pitch)
      .ByHost()
      .HostRectangle(kReads, host, host_origin, size, host_row_pitch,
                     host_slice_pitch)
      .Send();
}

void CopyRectangle(Call& call, QueueHandle /*queue*/, cl_mem source,
                   cl_mem target, Triple source_origin, Triple target_origin,
                   Triple size, Size source_row_pitch, Size source_slice_pitch,
                   Size target_row_pitch, Size target_slice_pitch) {
  Transfer(call)
      .Rectangle(kReads, source, source_origin, size, source_row_pitch,
                 source_slice_pitch)
      .Rectangle(kWrites, target, target_origin, size, target_row_pitch,
                 target_slice_pitch)
      .SendCopy();
}

void ReadImage(Call& call, QueueHandle /*queue*/, cl_mem image,
               cl_bool blocking, Triple origin, Triple size, Size row_pitch,
               Size slice_pitch, void* host) {
  Transfer(call, blocking)
      .Pixels(kReads, image, origin, size)
      .ByHost()
      .HostPixels(kWrites, host, row_pitch, slice_pitch)
      .Send();
}

void WriteImage(Call& call, QueueHandle /*queue*/, cl_mem image,
                cl_bool blocking, Triple origin, Triple size, Size row_pitch,
                Size slice_pitch, const void* host) {
  Transfer(call, blocking)
      .Pixels(kWrites, image, origin, size)
      .ByHost()
      .HostPixels(kReads, host, row_pitch, slice_pitch)
      .Send();
}

void CopyImage(Call& call, QueueHandle /*queue*/, cl_mem source, cl_mem target,
               Triple source_origin, Triple target_origin, Triple size) {
  Transfer(call)
      .Pixels(kReads, source, source_origin, size)
      .Pixels(kWrites, target, target_origin, size)
      .SendCopy();
}

void CopyImageToBuffer(Call& call, QueueHandle /*queue*/, cl_mem image,
                       cl_mem buffer, Triple origin, Triple size, Size offset) {
  Transfer(call)
      .Pixels(kReads, image, origin, size)
      .PackedPixels(kWrites, buffer, offset)
      .SendCopy();
}

void CopyBufferToImage(Call& call, QueueHandle /*queue*/, cl_mem buffer,
                       cl_mem image, Size offset, Triple origin, Triple size) {
  Transfer(call)
      .Pixels(kWrites, image, origin, size)
      .PackedPixels(kReads, buffer, offset)
      .SendCopy();
}

void FillImage(Call& call, QueueHandle /*queue*/, cl_mem image,
               const void* /*colour*/, Triple origin, Triple size) {
  Transfer(call).Pixels(kWrites, image, origin, size).Send();
}

void MapImage(Call& call, QueueHandle /*queue*/, cl_mem image, cl_bool blocking,
              cl_map_flags flags, Triple origin, Triple size) {
  Transfer(call, blocking)
      .Pixels(EffectOfMap(flags), image, origin, size)
      .SendMap();
}

void Unmap(Call& call, QueueHandle /*queue*/, cl_mem mem, void* pointer) {
  Transfer(call).SendUnmap(LockAndRecall<const View>(mem), pointer);
}

void Migrate(Call& call, QueueHandle /*queue*/, cl_uint /*count*/,
             const cl_mem* /*mems*/, cl_mem_migration_flags flags) {
  if ((flags & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED) != 0) {
    NoteUnknownWrites(call);
  }
  Transfer(call).Send();
}

void CopyPointers(Call& call, QueueHandle /*queue*/, cl_bool blocking,
                  void* target, const void* source, Size size) {
  Transfer(call, blocking)
      .Pointer(kReads, source, size)
      .Pointer(kWrites, target, size)
      .Send();
}

void FillPointer(Call& call, QueueHandle /*queue*/, void* target,
                 const void* /*pattern*/, Size pattern_size, Size size) {
  Transfer(call)
      .Pointer(kWrites, target, size)
      .Blame(WhyNoFill(pattern_size, reinterpret_cast<Address>(target), size))
      .Send();
}

void SetPointer(Call& call, QueueHandle queue, void* target, cl_int /*value*/,
                Size size) {
  FillPointer(call, queue, target, nullptr, 1, size);
}

void MapPointer(Call& call, QueueHandle /*queue*/, cl_bool blocking,
                cl_map_flags flags, void* pointer, Size size) {
  Transfer transfer(call, blocking);
  if (MappableAt(pointer)) transfer.Pointer(EffectOfMap(flags), pointer, size);
  transfer.SendMap(pointer);
}

void UnmapPointer(Call& call, QueueHandle /*queue*/, void* pointer) {
  Transfer(call).SendUnmap(MappableAt(pointer), pointer);
}

}  // namespace clguard::checks
