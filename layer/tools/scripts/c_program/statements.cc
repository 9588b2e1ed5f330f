// The C writer: the statements that stand for each step.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "layer/tools/scripts/c_program/writer.h"
#include "layer/tools/scripts/stand_in_kernel.h"

namespace clguard::scripts::c_program {
namespace {

using absl::StrAppend;
using absl::StrCat;
using absl::Substitute;

struct KindInC {
  const char* type;
  const char* noun;  // In clRetain... and clGet...Info.
  const char* prefix;
};

constexpr KindInC kKindsInC[] = {{"cl_device_id", "Device", "DEVICE"},
                                 {"cl_context", "Context", "CONTEXT"},
                                 {"cl_command_queue", "CommandQueue", "QUEUE"},
                                 {"cl_mem", "MemObject", "MEM"},
                                 {"cl_mem", "MemObject", "MEM"},
                                 {"cl_mem", "MemObject", "MEM"},
                                 {"cl_sampler", "Sampler", "SAMPLER"},
                                 {"void*", "", ""},
                                 {"cl_program", "Program", "PROGRAM"},
                                 {"cl_kernel", "Kernel", "KERNEL"},
                                 {"cl_event", "Event", "EVENT"},
                                 {"void*", "CommandBuffer", ""}};

const KindInC& InC(Object object) {
  return kKindsInC[static_cast<int>(object.kind)];
}

// A count and an array, as two arguments.
std::string List(const std::vector<Object>& objects) {
  if (objects.empty()) return "0, NULL";
  if (objects.size() == 1) return "1, &" + NameOf(objects[0]);
  return Substitute("$0, ($1[]){$2}", objects.size(), InC(objects[0]).type,
                    absl::StrJoin(objects, ", ", [](std::string* out, auto it) {
                      out->append(NameOf(it));
                    }));
}

// Such as clRetainEvent, from "Retain" and an event.
std::string FunctionFor(Object object, const char* verb,
                        const char* suffix = "") {
  const std::string name = StrCat(verb, InC(object).noun, suffix);
  return object.kind == Kind::kCommandBuffer ? "KHR(" + name + ")"
                                             : "cl" + name;
}

}  // namespace

void Writer::Translate(const Step& step, const Note& note, StepIndex index) {
  may_fail_ = note.may_fail || note.life != Life::kHeld;
  if (step.made && step.made->kind != Kind::kHandler) {
    StrAppend(&globals_, "static ", InC(*step.made).type, " ",
              NameOf(*step.made), ";\n");
  }
  if (IsCommand(step.verb)) {
    Enqueue(step, note, index);
  } else if (step.made) {
    Create(step, note, *step.made, index);
  } else {
    Call(step, note, index);
  }
  if (!model_.IsCertainAt(index)) return;
  for (const StepIndex read : note.completes) StrAppend(body_, Arrival(read));
}

// Statements that check what a read or a map has brought.
std::string Writer::Arrival(StepIndex read) const {
  std::string code;
  for (const Run& run : model_.notes()[read].expected) {
    StrAppend(&code,
              Substitute("  REQUIRE(holds((char*)data$0 + $1, $2, $3));\n",
                         read, run.offset, run.bytes, run.value));
  }
  return code;
}

void Writer::PrepareKernel(const Step& step, const Note& note) {
  for (const auto& [parameter, value] :
       {std::pair<std::uint32_t, std::int64_t>(kValueParameter, note.value),
        {kRoundsParameter, RoundsFor(step[Option::kMicroseconds], speed_)}}) {
    Add(Substitute("clSetKernelArg($0, $1, 4, &(cl_int){$2});",
                   NameOf(step.operands[1]), parameter, value));
  }
}

// Memory that belongs to a step, and is allocated once however often it runs.
std::string Writer::Data(StepIndex index, std::uint64_t bytes,
                         std::uint32_t value) {
  std::string name = StrCat("data", index);
  StrAppend(&globals_, "static void* ", name, ";\n");
  if (bytes != 0) {
    Add(Substitute("if (!$0) $0 = host($1, $2);", name, bytes, value));
  }
  return name;
}

void Writer::Create(const Step& step, const Note& note, Object made,
                    StepIndex index) {
  const std::string name = NameOf(made);
  if (step.verb == Verb::kAtExit) {
    handlers_[name];
    return Add("atexit(" + name + ");");
  }
  const Object first = step.operands.empty() ? kRootDevice : step.operands[0];
  const std::string parent = NameOf(first);
  const Model::State& state = model_.states()[made.id];
  const std::uint64_t flags = step[Option::kFlags];
  const std::string hex = StrCat("0x", absl::Hex(flags));
  std::string data = "NULL";
  if (NeedsHostMemory(flags) && state.frees_array) {
    data = name + "_array";
    StrAppend(&globals_, "static void* ", data, ";\n");
    Add(Substitute("$0 = pages($1);", data, state.bytes));
  } else if (NeedsHostMemory(flags)) {
    data = Data(index, state.bytes, 0);
  }
  const std::string call = [&]() -> std::string {
    switch (step.verb) {
      case Verb::kSubDevice:
        return Substitute("sub_device($0, $1)", parent,
                          std::max<std::uint64_t>(step[Option::kUnits], 1));
      case Verb::kContext:
        return "clCreateContext(NULL, " + List(state.parents) +
               ", NULL, NULL, NULL)";
      case Verb::kQueue:
        return Substitute("clCreateCommandQueue($0, $1, $2, NULL)", parent,
                          NameOf(note.implied), hex);
      case Verb::kBuffer:
        return Substitute("clCreateBuffer($0, $1, $2, $3, NULL)", parent, hex,
                          state.bytes, data);
      case Verb::kSubBuffer:
        return Substitute(
            "clCreateSubBuffer($0, 0, CL_BUFFER_CREATE_TYPE_REGION,\n"
            "      &(cl_buffer_region){$1, $2}, NULL)",
            parent, step[Option::kOffset], state.bytes);
      case Verb::kImage:
        return Substitute(
            "clCreateImage($0, $1, &(cl_image_format){CL_RGBA, "
            "CL_UNSIGNED_INT8},\n      &(cl_image_desc){.image_type = "
            "CL_MEM_OBJECT_IMAGE$2, .image_width = $3}, $4, NULL)",
            NameOf(state.context), hex,
            first.kind == Kind::kBuffer
                ? "1D_BUFFER, .buffer = " + parent
                : StrCat("2D, .image_height = ", state.height()),
            state.width, data);
      case Verb::kPipe:
        return Substitute("clCreatePipe($0, 0, 4, $1, NULL, NULL)", parent,
                          kWorkItems);
      case Verb::kSampler:
        return "clCreateSampler(" + parent +
               ", CL_FALSE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, NULL)";
      case Verb::kSvm:
        return Substitute("clSVMAlloc($0, CL_MEM_READ_WRITE, $1, 0)", parent,
                          state.bytes);
      case Verb::kProgram:
        return "clCreateProgramWithSource(" + parent +
               ", 1, &source, NULL, NULL)";
      case Verb::kKernel:
        return first.kind == Kind::kKernel
                   ? "clCloneKernel(" + parent + ", NULL)"
                   : "new_kernel(" + parent + ")";
      case Verb::kCommandBuffer:
        return "KHR(CreateCommandBuffer)(1, &" + parent + ", NULL, NULL)";
      default:
        return "clCreateUserEvent(" + parent + ", NULL)";
    }
  }();
  Add(name + " = " + call + ";");
  if (!may_fail_) Add("REQUIRE(" + name + " != NULL);");
}

void Writer::Enqueue(const Step& step, const Note& note, StepIndex index) {
  const std::string queue = NameOf(step.operands[0]);
  const std::string waits = StrCat(
      List(step.after), ", ", step.made ? "&" + NameOf(*step.made) : "NULL");
  const auto enqueue = [&](const std::string& name, const std::string& middle) {
    Check(Substitute("clEnqueue$0($1, $2$3$4)", name, queue, middle,
                     middle.empty() ? "" : ", ", waits));
  };
  const Object target = step.operands.back();
  const std::string memory = NameOf(target);
  const char* const blocking = step.Waits() ? "CL_TRUE" : "CL_FALSE";
  const Region& region = note.region;
  const std::string svm = Substitute("(char*)$0 + $1", memory, region.offset);
  const bool is_rectangle = step[Option::kRows] != 0;
  const auto rectangles = [&](const Region& other) {
    return Substitute(
        "(size_t[3]){$0}, (size_t[3]){$1}, (size_t[]){$2, $3, 1}, $4, 0, $5, 0",
        region.offset, other.offset, region.row_bytes, region.rows,
        region.pitch, other.pitch);
  };
  switch (step.verb) {
    case Verb::kLaunch:
      PrepareKernel(step, note);
      return enqueue(
          "NDRangeKernel",
          Substitute("$0, 1, NULL, &(size_t){$1}, NULL", memory, kWorkItems));
    case Verb::kRun:
      return Check(Substitute("KHR(EnqueueCommandBuffer)($0, $1, $2)",
                              step.operands[0] == note.implied
                                  ? List({})
                                  : List({step.operands[0]}),
                              memory, waits));
    case Verb::kWrite:
    case Verb::kRead: {
      const bool reads = step.verb == Verb::kRead;
      const std::string name = reads ? "Read" : "Write";
      const std::string data = Data(index, region.bytes(), note.value);
      if (script_.repeat > 1 && !note.expected.empty()) {
        Add(Substitute("put($0, $1, 0);", data, region.bytes()));
      }
      if (target.kind == Kind::kSvm) {
        return enqueue(
            "SVMMemcpy",
            Substitute("$0, $1, $2, $3", blocking, reads ? data : svm,
                       reads ? svm : data, region.bytes()));
      }
      const auto transfer = [&](const char* noun, const std::string& where) {
        enqueue(name + noun,
                Substitute("$0, $1, $2, $3", memory, blocking, where, data));
      };
      if (target.kind == Kind::kImage) {
        return transfer(
            "Image",
            Substitute("(size_t[]){$0, $1, 0}, (size_t[]){$2, $3, 1}, 0, 0",
                       step[Option::kX], step[Option::kY],
                       region.row_bytes / kPixelBytes, region.rows));
      }
      return is_rectangle ? transfer("BufferRect", rectangles({}))
                          : transfer("Buffer", StrCat(region.offset, ", ",
                                                      region.bytes()));
    }
    case Verb::kFill: {
      const std::string pattern =
          Substitute("&(cl_uint){$0}, $1", note.value, PatternBytes(region));
      return target.kind == Kind::kSvm
                 ? enqueue("SVMMemFill", Substitute("$0, $1, $2", svm, pattern,
                                                    region.bytes()))
                 : enqueue("FillBuffer",
                           Substitute("$0, $1, $2, $3", memory, pattern,
                                      region.offset, region.bytes()));
    }
    case Verb::kCopy: {
      const std::string both =
          StrCat(NameOf(step.operands[1]), ", ", memory, ", ");
      return is_rectangle
                 ? enqueue("CopyBufferRect", both + rectangles(note.target))
                 : enqueue("CopyBuffer",
                           Substitute("$0$1, $2, $3", both, region.offset,
                                      note.target.offset, region.bytes()));
    }
    case Verb::kMap: {
      const std::string data = Data(index, 0, 0);
      Add(Substitute(
          "$0 = clEnqueueMapBuffer($1, $2, $3, $4, $5, $6, $7, NULL);", data,
          queue, memory, blocking, MapFlags(step), region.offset,
          region.bytes(), waits));
      if (!may_fail_) Add("REQUIRE(" + data + " != NULL);");
      return;
    }
    case Verb::kUnmap: {
      const std::string data =
          note.map != kNoStep ? StrCat("data", note.map) : "NULL";
      if (note.value != 0)
        Add(Substitute("put($0, $1, $2);", data, region.bytes(), note.value));
      return enqueue("UnmapMemObject", StrCat(memory, ", ", data));
    }
    case Verb::kMarker:
      return enqueue("MarkerWithWaitList", "");
    default:
      return enqueue("BarrierWithWaitList", "");
  }
}

// Returns the function's name and its user data, as two arguments.
std::string Writer::Callback(const Step& step, const Note& note,
                             StepIndex index) {
  const Object object = step.operands[0];
  const std::string name = NameOf(object);
  if (watched_.insert(object.id).second) {
    StrAppend(&globals_, "static atomic_int ", name, "_due;  // Callbacks.\n");
  }
  Add("++" + name + "_due;");
  const bool is_event = object.kind == Kind::kEvent;
  const std::uint64_t awaited = step[Option::kState];
  std::string body;
  if (model_.IsCertainAt(kNoStep - 1) && !model_.exits_busy()) {
    if (note.not_before > index)
      StrAppend(&body, "  REQUIRE(opened >= ", note.not_before, ");\n");
    if (is_event)
      StrAppend(&body, "  REQUIRE(status >= 0 && status <= ", awaited, ");\n");
    for (const StepIndex read : note.callback_sees) {
      if (awaited == 0) body += Arrival(read);
    }
  } else if (model_.is_determined() && awaited == 0 &&
             note.status == Status::kFailed) {
    body += "  REQUIRE(status < 0);\n";
  }
  if (step.released) {
    StrAppend(&body, "  ", FunctionFor(*step.released, "Release"), "(",
              NameOf(*step.released), ");\n");
  }
  const Model::State& state = model_.states()[object.id];
  if (step[Option::kFree] != 0 && state.root == object &&
      NeedsHostMemory(state.flags)) {
    StrAppend(&body,
              Substitute("  munmap($0_array, $1);\n", name, state.bytes));
  }
  if (step.verb == Verb::kDestructor) {
    body += Substitute(
        "  REQUIRE(!$0_is_held);\n  REQUIRE($0_due == $1);  // Newest "
        "first.\n",
        name, note.count + 1);
    if (note.count == 0) {
      StrAppend(&globals_, "static atomic_int ", name, "_is_held = 1;\n");
      let_go_.emplace(state.released_at, name);
    }
  }
  StrAppend(
      &callbacks_,
      Substitute("\nstatic void CL_CALLBACK callback$0($1 object, $2void* "
                 "data) {\n  (void)object, $3(void)data;\n$4  "
                 "REQUIRE($5_due-- > 0);\n}\n",
                 index, InC(object).type, is_event ? "cl_int status, " : "",
                 is_event ? "(void)status, " : "", body, name));
  return StrCat("callback", index, ", NULL");
}

void Writer::Call(const Step& step, const Note& note, StepIndex index) {
  const Object first = step.operands.empty() ? kRootDevice : step.operands[0];
  if (first.kind == Kind::kHandler) return;
  const std::string name = NameOf(first);
  const KindInC& kind = InC(first);
  for (auto [it, end] = let_go_.equal_range(index); it != end; ++it) {
    Add(it->second + "_is_held = 0;");
  }
  switch (step.verb) {
    case Verb::kRetain:
      return Check(FunctionFor(first, "Retain") + "(" + name + ")");
    case Verb::kRelease:
      if (first.kind == Kind::kSvm) {
        return Add(
            Substitute("clSVMFree($0, $1);", NameOf(note.implied), name));
      }
      return Check(FunctionFor(first, "Release") + "(" + name + ")");
    case Verb::kQuery: {
      const std::string count = StrCat("count", index);
      StrAppend(&globals_, "static cl_uint ", count, ";\n");
      Check(Substitute("$0($1, $2, 4, &$3, NULL)",
                       FunctionFor(first, "Get", "Info"), name,
                       first.kind == Kind::kCommandBuffer
                           ? "0x1296"
                           : StrCat("CL_", kind.prefix, "_REFERENCE_COUNT"),
                       count));
      if (!may_fail_) Add(Substitute("REQUIRE($0 >= $1);", count, note.count));
      return;
    }
    case Verb::kBuild:
      return Check(Substitute(R"(clBuildProgram($0, 0, NULL, "", $1))", name,
                              step[Option::kNotify] != 0
                                  ? Callback(step, note, index)
                                  : "NULL, NULL"));
    case Verb::kArgument: {
      const Object last = step.operands.back();
      return Check(
          Substitute(last.kind == Kind::kSvm
                         ? "clSetKernelArgSVMPointer($0, $1, $2)"
                         : "clSetKernelArg($0, $1, sizeof(cl_mem), &$2)",
                     name, ParameterOf(step[Option::kIndex]),
                     last != first ? NameOf(last) : "(cl_mem){NULL}"));
    }
    case Verb::kRecord:
      PrepareKernel(step, note);
      return Check(
          Substitute("KHR(CommandNDRangeKernel)($0, NULL, NULL, $1, 1, NULL, "
                     "&(size_t){$2}, NULL, 0, NULL, NULL, NULL)",
                     name, NameOf(step.operands[1]), kWorkItems));
    case Verb::kFinalize:
      return Check("KHR(FinalizeCommandBuffer)(" + name + ")");
    case Verb::kStatus:
      if (note.status == Status::kAny || !model_.is_determined())
        return Add("status_of(" + name + ");");
      return Add(Substitute("REQUIRE(status_of($0) $1 CL_COMPLETE);", name,
                            note.status == Status::kPending  ? ">"
                            : note.status == Status::kFailed ? "<"
                                                             : "=="));
    case Verb::kSet:
      for (const StepIndex read : note.untouched) {
        const Note& held = model_.notes()[read];
        if (held.expected.empty() || !model_.IsCertainAt(index - 1)) continue;
        Add(Substitute("REQUIRE(holds(data$0, $1, 0));", read,
                       held.region.bytes()));
      }
      if (!watched_.empty()) Add(StrCat("opened = ", index, ";"));
      return Check(
          Substitute("clSetUserEventStatus($0, $1)", name,
                     step[Option::kError] != 0 ? "-1" : "CL_COMPLETE"));
    case Verb::kCallback:
      return Check(Substitute("clSetEventCallback($0, $1, $2)", name,
                              std::array{"CL_COMPLETE", "CL_RUNNING",
                                         "CL_SUBMITTED"}[step[Option::kState]],
                              Callback(step, note, index)));
    case Verb::kDestructor:
      return Check(Substitute("clSet$0DestructorCallback($1, $2)", kind.noun,
                              name, Callback(step, note, index)));
    case Verb::kFlush:
      return Check("clFlush(" + name + ")");
    case Verb::kFinish:
      return Check("clFinish(" + name + ")");
    case Verb::kWait:
      return Check("clWaitForEvents(" + List(step.operands) + ")");
    case Verb::kPoll:
      Add("AWAIT(status_of(" + name + ") <= CL_COMPLETE);");
      if (!may_fail_) Check("status_of(" + name + ")");
      return;
    case Verb::kAwait:
      if (watched_.contains(first.id)) Add("AWAIT(" + name + "_due == 0);");
      return;
    case Verb::kSleep:
      if (step[Option::kMicroseconds] == 0) return;
      return Add(StrCat("usleep(", step[Option::kMicroseconds], ");"));
    default:
      return;
  }
}

}  // namespace clguard::scripts::c_program
