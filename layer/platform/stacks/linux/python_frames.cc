// CPython's functions for frames need the GIL, which a binding has often given
// up and which cannot be taken without a risk of deadlock. They also allocate,
// and so run finalizers. This reads the thread's frames instead, which stand
// still while it is in a call. Reads go through the kernel, because
// finalisation may free a daemon thread's frames at any moment.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "absl/strings/match.h"
#include "layer/platform/os/linux/safe_reader.h"
#include "layer/platform/os/threads.h"
#include "layer/platform/stacks/linux/interpreters.h"

namespace clguard::platform {
namespace {

using enum PythonLayout::Table;

// It has led through a whole stack.
constinit std::atomic<bool> layout_has_worked = false;

// These publish no offsets, and always have a GIL.
constexpr auto kFixedLayouts =
    std::to_array<std::pair<const char*, PythonLayout>>({
        {"3.8.", {kOffsets, 24, -1, 24, 32, 104, 104, 112, 40, 120, 0, 48}},
        {"3.9.", {kOffsets, 24, -1, 24, 32, 104, 104, 112, 40, 120, 0, 48}},
        {"3.10.", {kRanges, 24, -1, 24, 32, 96, 104, 112, 40, 120, 0, 48}},
        {"3.11.", {kLocations, 56, 8, 48, 32, 56, 112, 120, 72, 136, 184, 48}},
        {"3.12.", {kLocations, 56, 0, 8, 0, 56, 112, 120, 68, 136, 192, 40}},
    });

// Later ones start _PyRuntime with _Py_DebugOffsets: a cookie, the version,
// whether the build is free-threaded, and a group of words for each structure.
// The groups move from one minor version to the next.
struct DebugGroups {
  std::uint64_t version;
  std::size_t thread, frame, code, object, bytes, text;
};
constexpr auto kDebugGroups = std::to_array<DebugGroups>({
    {0x030D, 19, 28, 34, 44, 64, 67},
    {0x030E, 22, 31, 39, 50, 74, 77},
    {0x030F, 22, 39, 47, 58, 86, 89},
});

std::optional<PythonLayout> PublishedLayout(const std::uint64_t* words) {
  if (words == nullptr || std::memcmp(words, "xdebugpy", 8) != 0) return {};
  const auto* const at =
      std::ranges::find(kDebugGroups, words[1] >> 16, &DebugGroups::version);
  if (at == kDebugGroups.end()) return {};
  const auto word = [&](std::size_t index) {
    return static_cast<int>(words[index]);
  };
  PythonLayout layout{.table_format = kLocations,
                      .frame = word(at->thread + 4),
                      .in_cframe = -1,
                      .caller = word(at->frame + 1),
                      .code = word(at->frame + 2),
                      .instruction = word(at->frame + 3),
                      .file = word(at->code + 1),
                      .name = word(at->code + 2),
                      .first_line = word(at->code + 5),
                      .line_table = word(at->code + 4),
                      .bytecode = word(at->code + 9),
                      .ascii_size = word(at->text + 3),
                      .type = word(at->object + 1),
                      .byte_count = word(at->bytes + 1),
                      .bytes = word(at->bytes + 2),
                      .text_length = word(at->text + 2),
                      .text_state = word(at->text + 1)};
  if (const bool free_threaded = words[2] != 0;
      free_threaded && at->version >= 0x030E) {
    layout.kind_bit = 8;
    layout.bytecode_copies = word(at->code + 10);
    layout.copy_index = word(at->frame + 7);
  }
  return layout;
}

std::optional<PythonLayout> LayoutOf(const ElfImage& image,
                                     const char* version) {
  for (const auto& [prefix, layout] : kFixedLayouts) {
    if (absl::StartsWith(version, prefix)) return layout;
  }
  return PublishedLayout(
      static_cast<const std::uint64_t*>(image.Export("_PyRuntime")));
}

class PythonMemory {
 public:
  // Zero if it is not there.
  template <class T = Address>
  T At(Address object, int offset) const {
    T value{};
    const Address address = object + static_cast<Address>(offset);
    return reader_.Read(reinterpret_cast<void*>(address), &value, sizeof value)
               ? value
               : T{};
  }

  std::string Bytes(Address start, std::size_t size) const {
    constexpr std::size_t kPage = 4096;
    std::string bytes(std::min(size, 64 * kPage), '\0');
    for (std::size_t at = 0; at < bytes.size(); at += kPage) {
      if (!reader_.Read(reinterpret_cast<void*>(start + at), &bytes[at],
                        std::min(kPage, bytes.size() - at))) {
        return "";
      }
    }
    return bytes;
  }

  // A str, as UTF-8.
  std::string Text(Address object, const PythonLayout& layout) const {
    const int ascii_size = layout.ascii_size;
    const auto state =
        At<std::uint32_t>(object, layout.text_state) >> layout.kind_bit;
    const std::size_t width = state & 7;
    const bool compact = (state & 8) != 0;
    const bool ascii = (state & 16) != 0;
    if (!compact || width == 0 || width > 4) return "";
    const int more = ascii ? 0 : ascii_size == 48 ? 24 : 16;
    const std::string units = Bytes(
        object + static_cast<Address>(ascii_size + more),
        std::min<std::size_t>(At(object, layout.text_length), 4096) * width);
    std::string text;
    for (std::size_t at = 0; at + width <= units.size(); at += width) {
      std::uint32_t point = 0;
      std::memcpy(&point, &units[at], width);
      int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
      text += static_cast<char>(
          tail == 0 ? point : 0xFF80U >> tail | point >> 6 * tail);
      while (tail-- != 0) {
        text += static_cast<char>(0x80 | (point >> 6 * tail & 63));
      }
    }
    return text;
  }

 private:
  SafeReader reader_;
};

// The start of the instructions that a frame runs.
Address BytecodeOf(Address frame, Address code, const PythonLayout& layout,
                   const PythonMemory& memory) {
  if (layout.bytecode_copies == 0) {
    return code + static_cast<Address>(layout.bytecode);
  }
  // The list starts with its length.
  const Address index = memory.At<std::uint32_t>(frame, layout.copy_index);
  return memory.At(
      memory.At(code, layout.bytecode_copies) + index * sizeof(Address),
      sizeof(Address));
}

// How far the line of the instruction at byte `offset` is from the first.
std::int64_t LineDelta(PythonLayout::Table format, std::string_view table,
                       std::int64_t offset) {
  std::size_t at = 0;
  const auto next = [&] {
    return at < table.size() ? static_cast<std::uint8_t>(table[at++]) : 0;
  };
  std::int64_t line = 0;
  for (std::int64_t end = 0; at < table.size() && end <= offset;) {
    const int head = next();
    if (format != kLocations) {
      const auto step = static_cast<std::int8_t>(next());
      end += head;
      if (format == kOffsets ? end <= offset : step != -128) line += step;
      continue;
    }
    if (head < 0x80) continue;  // The rest of an entry: its columns.
    end += std::int64_t{2} * ((head & 7) + 1);
    const int form = head >> 3 & 15;
    if (form == 11 || form == 12) line += form - 10;
    if (form != 13 && form != 14) continue;
    std::int64_t step = 0;
    for (int shift = 0, part = 64; (part & 64) != 0 && shift < 32; shift += 6) {
      part = next();
      step |= std::int64_t{part & 63} << shift;
    }
    line += step % 2 != 0 ? -(step / 2) : step / 2;
  }
  return line;
}

}  // namespace

std::optional<Python> AsPython(const ElfImage& image) {
  const auto version =
      reinterpret_cast<const char* (*)()>(image.Export("Py_GetVersion"));
  void* const this_thread = image.Export("PyGILState_GetThisThreadState");
  if (version == nullptr || this_thread == nullptr || sizeof(Address) != 8) {
    return std::nullopt;
  }
  const std::optional<PythonLayout> layout = LayoutOf(image, version());
  if (!layout) return std::nullopt;
  void* is_finalizing = image.Export("Py_IsFinalizing");
  if (is_finalizing == nullptr)
    is_finalizing = image.Export("_Py_IsFinalizing");
  return Python{image.Extent(),
                *layout,
                reinterpret_cast<void* (*)()>(this_thread),
                image.Export("PyCode_Type"),
                reinterpret_cast<int (*)()>(is_finalizing),
                reinterpret_cast<int (*)()>(image.Export("PyGILState_Check"))};
}

std::vector<SourcePlace> PythonFrames(const Python& python) {
  const PythonLayout& layout = python.layout;
  const PythonMemory memory;
  Address frame =
      memory.At(reinterpret_cast<Address>(python.this_thread()), layout.frame);
  if (layout.in_cframe >= 0) frame = memory.At(frame, layout.in_cframe);

  std::vector<SourcePlace> places;
  for (std::size_t depth = 0; frame != 0 && depth < kMostScriptFrames;
       ++depth, frame = memory.At(frame, layout.caller)) {
    // The low bits are a tag in later versions.
    const Address code = memory.At(frame, layout.code) & ~Address{3};
    if (memory.At<const void*>(code, layout.type) != python.code_type) continue;
    std::string file = memory.Text(memory.At(code, layout.file), layout);
    if (file.empty() || file == "<shim>") continue;
    const std::int64_t offset =
        layout.table_format == kLocations
            ? static_cast<std::int64_t>(memory.At(frame, layout.instruction) -
                                        BytecodeOf(frame, code, layout, memory))
            : std::int64_t{memory.At<int>(frame, layout.instruction)} *
                  (layout.table_format == kRanges ? 2 : 1);
    const Address table = memory.At(code, layout.line_table);
    const std::int64_t line =
        memory.At<int>(code, layout.first_line) +
        LineDelta(layout.table_format,
                  memory.Bytes(table + static_cast<Address>(layout.bytes),
                               memory.At(table, layout.byte_count)),
                  offset);
    places.push_back({memory.Text(memory.At(code, layout.name), layout),
                      std::move(file), static_cast<int>(line)});
  }
  if (frame == 0 && !places.empty()) layout_has_worked = true;
  return places;
}

// This reads directly. No other thread finalises while this one has the GIL, or
// if it is the main one.
std::optional<std::uint64_t> HashPythonFrames(const Python& python) {
  if (!layout_has_worked || python.is_finalizing == nullptr ||
      python.has_gil == nullptr || python.is_finalizing() != 0 ||
      (python.has_gil() == 0 && !IsMainThread())) {
    return std::nullopt;
  }
  const auto at =
      []<class T = Address>(Address object, int offset, T value = {}) {
    if (object != 0) {
      std::memcpy(&value, reinterpret_cast<const char*>(object) + offset,
                  sizeof value);
    }
    return value;
  };
  const PythonLayout& layout = python.layout;
  Address frame =
      at(reinterpret_cast<Address>(python.this_thread()), layout.frame);
  if (layout.in_cframe >= 0) frame = at(frame, layout.in_cframe);
  std::uint64_t hash = 0;
  for (std::size_t depth = 0; frame != 0 && depth < kMostScriptFrames;
       ++depth, frame = at(frame, layout.caller)) {
    const Address code = at(frame, layout.code) & ~Address{3};
    if (at(code, layout.type) != reinterpret_cast<Address>(python.code_type))
      continue;
    // Another code object may come to have that address.
    for (const Address word :
         {code, at(code, layout.file), at(code, layout.name),
          at(code, layout.line_table)}) {
      hash = Mix(hash, word);
    }
    for (const auto& [object, offset] :
         {std::pair(code, layout.first_line),
          std::pair(frame, layout.instruction)}) {
      hash = Mix(hash, at(object, offset, std::uint32_t{}));
    }
  }
  return hash;
}

}  // namespace clguard::platform
