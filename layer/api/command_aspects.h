// What an enqueue does that its signature does not show. Each of these tells
// the command, from the call's arguments.

#ifndef CLGUARD_LAYER_API_COMMAND_ASPECTS_H_
#define CLGUARD_LAYER_API_COMMAND_ASPECTS_H_

#include "layer/api/call.h"
#include "layer/timeline/command.h"

namespace clguard::api {

// The shapes of memory behind a pointer.

template <int kAt, int kSizeAt = kAt - 1>
struct Bytes {
  static constexpr int kPointerAt = kAt;
  static objects::HostRegion Region(auto... args) {
    return objects::HostRegion::Of(At<kAt>(args...), At<kSizeAt>(args...));
  }
};

struct Rectangle {
  static constexpr int kPointerAt = 10;
  static objects::HostRegion Region(cl_command_queue, cl_mem, cl_bool,
                                    const size_t*, const size_t* origin,
                                    const size_t* size, size_t, size_t,
                                    size_t row_pitch, size_t slice_pitch,
                                    const void* pointer, cl_uint,
                                    const cl_event*, cl_event*);
};

struct Pixels {
  static constexpr int kPointerAt = 7;
  static objects::HostRegion Region(cl_command_queue, cl_mem image, cl_bool,
                                    const size_t*, const size_t* size,
                                    size_t row_pitch, size_t slice_pitch,
                                    const void* pointer, cl_uint,
                                    const cl_event*, cl_event*);
};

// It reads or writes there after the call has returned.
template <timeline::HostRole kRole, class Shape>
struct Transfers {
  static void Note(timeline::Command& command, auto... args) {
    const void* const pointer = At<Shape::kPointerAt>(args...);
    if (command.Touches(pointer)) {
      command.NeedsHost(kRole, Shape::Region(args...));
    }
  }
};
template <class Shape>
using From = Transfers<timeline::HostRole::kSource, Shape>;
template <class Shape>
using Into = Transfers<timeline::HostRole::kTarget, Shape>;

// It uses what the pointer points into, and changes none of the program's.
template <int kAt>
struct Names {
  static void Note(timeline::Command& command, auto... args) {
    command.Touches(At<kAt>(args...));
  }
};

// One that needs no argument.
template <void (timeline::Command::*kMember)()>
struct That {
  static void Note(timeline::Command& command, auto...) {
    (command.*kMember)();
  }
};
using HasResults = That<&timeline::Command::HasResults>;
using Uploads = That<&timeline::Command::Uploads>;
using WritesAnywhere = That<&timeline::Command::WritesAnywhere>;
using WaitsForOutside = That<&timeline::Command::WaitsForOutside>;
using TellsOutside = That<&timeline::Command::TellsOutside>;
using AddsNoEvent = That<&timeline::Command::AddsNoEvent>;

}  // namespace clguard::api

#endif  // CLGUARD_LAYER_API_COMMAND_ASPECTS_H_
