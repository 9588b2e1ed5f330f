// The model: what commands do to memory, and what reads must then find.

#include <CL/cl.h>

#include <algorithm>

#include "layer/tools/scripts/model.h"
#include "layer/tools/scripts/stand_in_kernel.h"

namespace clguard::scripts {
namespace {

// The player gives each checked transfer memory of its own.
constexpr std::uint64_t kMostCheckedBytes = std::uint64_t{64} << 20;
// Of one memory object: those that may race, and those that may overlap.
constexpr std::size_t kMostAccesses = 64;
constexpr std::size_t kMostMappings = 64;

// An extent that is left out reaches to the end, and has at least one unit.
std::uint64_t Extent(std::uint64_t given, std::uint64_t start,
                     std::uint64_t end) {
  return given != 0 ? given : start < end ? end - start : 1;
}

Region RegionOf(const Step& step, const Model::State& memory) {
  using enum Option;
  if (memory.self.kind == Kind::kImage) {
    const std::uint64_t pitch = memory.width * kPixelBytes;
    return {step[kY] * pitch + step[kX] * kPixelBytes,
            Extent(step[kWidth], step[kX], memory.width) * kPixelBytes,
            Extent(step[kHeight], step[kY], memory.height()), pitch};
  }
  const std::uint64_t size = Extent(step[kSize], step[kOffset], memory.bytes);
  return {step[kOffset], size, std::max<std::uint64_t>(step[kRows], 1),
          step[kPitch] != 0 ? step[kPitch] : size};
}

std::vector<Run> All(const Region& region, std::uint32_t value) {
  if (value == 0) return {};
  return {{0, region.bytes(), value}};
}

}  // namespace

std::uint64_t MapFlags(const Step& map) {
  return map[Option::kFlags] != 0 ? map[Option::kFlags] : CL_MAP_READ;
}

void Model::MoveData(const Step& step) {
  const State& memory = (*this)[step.operands[1]];
  if (step.verb == Verb::kLaunch)
    return Launch({memory.arguments, LaunchValue(step)});
  if (step.verb == Verb::kRun) return RunRecorded(step);
  if (step.verb == Verb::kUnmap) return Unmap(step);

  const auto value = static_cast<std::uint32_t>(step[Option::kValue]);
  const Region region = note().region = RegionOf(step, memory);
  Require(
      memory.self.kind == Kind::kImage
          ? step[Option::kX] * kPixelBytes + region.row_bytes <= region.pitch
          : region.row_bytes <= region.pitch,
      "its rows are too long");
  switch (step.verb) {
    case Verb::kWrite:
      RequireHostAccess(memory.self, false, true);
      if (value != 0 && HasRoomToCheck(region.bytes())) note().value = value;
      return Store(memory.self, region, All(region, note().value));
    case Verb::kFill:
      if (PatternBytes(region) == sizeof value) note().value = value;
      return Store(memory.self, region, All(region, note().value));
    case Verb::kRead: {
      RequireHostAccess(memory.self, true, false);
      std::vector<Run> known = Load(memory.self, region);
      if (!known.empty() && HasRoomToCheck(region.bytes())) {
        note().expected = std::move(known);
      }
      commands_.back().is_read = true;
      return;
    }
    case Verb::kCopy:
      return Copy(step);
    default:
      return Map(step);
  }
}

// What the kernel writes, with the arguments that it has now.
std::uint32_t Model::LaunchValue(const Step& step) {
  const Object out = (*this)[step.operands[1]].arguments[0];
  if (step[Option::kValue] == 0 || out == kRootDevice) return 0;
  Require(((*this)[out].flags & CL_MEM_READ_ONLY) == 0,
          "the buffer's flags forbid it");
  const bool fits = (*this)[out].bytes >= kLaunchBytes;
  Require(fits, "it does not fit in the buffer");
  return note().value =
             fits ? static_cast<std::uint32_t>(step[Option::kValue]) : 0;
}

void Model::Launch(const State::Launch& launch) {
  for (const Object argument : launch.arguments) {
    Use(argument);
    if (argument != kRootDevice) Access(argument, {}, false);
  }
  const Region written{0, kLaunchBytes};
  if (launch.value != 0)
    Store(launch.arguments[0], written, All(written, launch.value));
}

void Model::RunRecorded(const Step& step) {
  const State& queue = (*this)[step.operands[0]];
  const State& recording = (*this)[step.operands[1]];
  const State& own_queue = (*this)[recording.parents[0]];
  Require(recording.is_built, "the command buffer is not finalized");
  Require(queue.flags == own_queue.flags && queue.parents == own_queue.parents,
          "the queue is unlike the one that it was recorded for");
  // The extension's versions differ on this.
  Prefer(recording.busy == 0, "a command buffer is run while it is pending");
  note().may_fail |= recording.busy > 0;
  is_determined_ &= recording.busy == 0;
  for (const State::Launch& launch : recording.launches) Launch(launch);
}

void Model::Copy(const Step& step) {
  const State& from = (*this)[step.operands[1]];
  const State& to = (*this)[step.operands[2]];
  const Region source = note().region;
  const Region target = note().target = {
      step[Option::kTo], source.row_bytes, source.rows,
      step[Option::kToPitch] != 0 ? step[Option::kToPitch] : source.row_bytes};
  Require(target.row_bytes <= target.pitch, "its rows are too long");
  if (from.root == to.root) {
    Require(!source.Shifted(from.offset).Overlaps(target.Shifted(to.offset)),
            "the copy overlaps itself");
    Require(step[Option::kRows] == 0 || (source.pitch == target.pitch),
            "a copy within a buffer has two pitches");
    // The test for overlap that OpenCL 1.2 prints adds a row and a slice.
    const auto padded = [](const Region& it, std::uint64_t by) {
      return Region{it.offset + by, it.row_bytes, 2 * it.rows + 1, it.pitch};
    };
    if (step[Option::kRows] != 0 &&
        padded(source, from.offset).Overlaps(padded(target, to.offset))) {
      Prefer(false, "the rectangles of a copy lie close enough to be refused");
      note().may_fail = true;
      is_determined_ = false;
    }
  }
  Store(to.self, target, Load(from.self, source));
}

void Model::Map(const Step& step) {
  State& memory = (*this)[step.operands[1]];
  const cl_map_flags flags = MapFlags(step);
  const bool writes = flags != CL_MAP_READ;
  Require(flags <= CL_MAP_WRITE_INVALIDATE_REGION, "the flags are not valid");
  RequireHostAccess(memory.self, (flags & CL_MAP_READ) != 0, writes);
  const Region region = note().region;
  const Region in_root = region.Shifted(memory.offset);
  std::vector<State::Mapping>& mappings = (*this)[memory.root].mappings;
  if (mappings.size() > kMostMappings) is_determined_ = false;
  for (std::size_t i = 0; i < std::min(mappings.size(), kMostMappings); ++i) {
    const State::Mapping& other = mappings[i];
    if (!other.region.Overlaps(in_root) || (!writes && !other.writes)) continue;
    Require(!writes || !other.writes, "a range is mapped twice for writing");
    Prefer(false, "a range is mapped for writing and for reading at once");
    note().may_fail = true;
    is_determined_ = false;
  }
  commands_.back().is_mapped = true;
  if (flags == CL_MAP_WRITE_INVALIDATE_REGION) Store(memory.self, region, {});
  note().expected = Load(memory.self, region);
  mappings.push_back({memory.self, in_root, writes, NextCommand() - 1});
  ++memory.maps;
}

// Undoes the newest map at that offset.
void Model::Unmap(const Step& step) {
  State& memory = (*this)[step.operands[1]];
  std::vector<State::Mapping>& mappings = (*this)[memory.root].mappings;
  const auto found = std::find_if(
      mappings.rbegin(), mappings.rend(), [&](const State::Mapping& it) {
        return it.view == memory.self &&
               it.region.offset == memory.offset + step[Option::kOffset];
      });
  Require(found != mappings.rend(), "the buffer is not mapped");
  if (found == mappings.rend()) return;
  Command& map = commands_[found->command];
  note().map = map.step;
  const Region region = note().region = notes_[map.step].region;
  const bool writes = found->writes;
  mappings.erase(std::prev(found.base()));
  --memory.maps;
  map.is_mapped = false;
  Access(memory.self, region, true);
  if (step[Option::kValue] == 0) return;
  Require(writes, "it writes through a map for reading");
  // The player would otherwise touch memory that may not be there yet.
  if (writes && map.done() && failed_at_ == kNoStep &&
      PatternBytes(region) == sizeof note().value &&
      HasRoomToCheck(region.bytes())) {
    note().value = static_cast<std::uint32_t>(step[Option::kValue]);
  }
  (*this)[memory.root].contents.Write(region.Shifted(memory.offset),
                                      All(region, note().value));
}

void Model::RequireHostAccess(Object memory, bool reads, bool writes) {
  const cl_mem_flags forbidden = CL_MEM_HOST_NO_ACCESS |
                                 (reads ? CL_MEM_HOST_WRITE_ONLY : 0) |
                                 (writes ? CL_MEM_HOST_READ_ONLY : 0);
  Require(((*this)[memory].flags & forbidden) == 0,
          "the buffer's flags forbid it");
}

bool Model::HasRoomToCheck(std::uint64_t bytes) {
  if (bytes > kMostCheckedBytes - checked_bytes_) return false;
  checked_bytes_ += bytes;
  return true;
}

// Notes that the last command uses `memory`.
void Model::Access(Object memory, const Region& region, bool writes) {
  Require(region.end() <= (*this)[memory].bytes,
          "it does not fit in the buffer");
  const bool is_of_mapping =
      commands_.back().is_mapped || note().map != kNoStep;
  if (!is_of_mapping && !(*this)[(*this)[memory].root].mappings.empty()) {
    is_determined_ = false;
  }
  if (!is_determined_) return;
  const auto index = NextCommand() - 1;
  const Command& command = commands_.back();
  // Misses an order that comes about by more steps than this.
  const auto comes_before = [&](CommandIndex earlier) {
    const std::optional<Object> queue = commands_[earlier].queue;
    const bool in_order = queue && IsInOrder(*queue);
    return commands_[earlier].done() || earlier == index ||
           std::ranges::any_of(command.follows, [&](CommandIndex it) {
             return it == earlier ||
                    (in_order && it > earlier && commands_[it].queue == queue);
           });
  };
  std::vector<State::Access>& accesses = (*this)[(*this)[memory].root].accesses;
  std::erase_if(accesses, [&](const State::Access& earlier) {
    if (comes_before(earlier.command)) return writes || !earlier.writes;
    if (writes || earlier.writes) is_determined_ = false;
    return false;
  });
  accesses.push_back({index, writes});
  if (accesses.size() > kMostAccesses) is_determined_ = false;
}

std::vector<Run> Model::Load(Object memory, const Region& region) {
  Access(memory, region, false);
  const State& view = (*this)[memory];
  return (*this)[view.root].contents.Read(region.Shifted(view.offset));
}

void Model::Store(Object memory, const Region& region,
                  const std::vector<Run>& known) {
  Access(memory, region, true);
  const State& view = (*this)[memory];
  (*this)[view.root].contents.Write(region.Shifted(view.offset), known);
}

}  // namespace clguard::scripts
