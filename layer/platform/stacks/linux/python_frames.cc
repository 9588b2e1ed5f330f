// CPython's functions for frames need the GIL, which a binding has often given
// up and which cannot be taken without a risk of deadlock. They also allocate,
// and so run finalizers. This reads the thread's frames instead, which stand
// still while it is in a call. Every read goes through the kernel, because
// finalisation may free a daemon thread's frames at any moment.

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/match.h"
#include "layer/platform/os/linux/safe_reader.h"
#include "layer/platform/stacks/linux/interpreters.h"

namespace clguard::platform {

// Offsets in a 64-bit build with a GIL.
struct PythonLayout {
  const char* version;
  // Objects/lnotab_notes.txt and InternalDocs/code_objects.md describe these.
  enum Table : std::uint8_t { kOffsets, kRanges, kLocations } table_format;
  int frame;                      // In PyThreadState.
  int in_cframe;                  // Where that is a _PyCFrame; otherwise -1.
  int caller, code, instruction;  // In a frame.
  int file, name, first_line, line_table, bytecode;  // In PyCodeObject.
  int ascii_size;                                    // Of PyASCIIObject.
};

namespace {

using enum PythonLayout::Table;

constexpr auto kPythonLayouts = std::to_array<PythonLayout>({
    {"3.8.", kOffsets, 24, -1, 24, 32, 104, 104, 112, 40, 120, 0, 48},
    {"3.9.", kOffsets, 24, -1, 24, 32, 104, 104, 112, 40, 120, 0, 48},
    {"3.10.", kRanges, 24, -1, 24, 32, 96, 104, 112, 40, 120, 0, 48},
    {"3.11.", kLocations, 56, 8, 48, 32, 56, 112, 120, 72, 136, 184, 48},
    {"3.12.", kLocations, 56, 0, 8, 0, 56, 112, 120, 68, 136, 192, 40},
    {"3.13.", kLocations, 72, -1, 8, 0, 56, 112, 120, 68, 136, 200, 40},
    {"3.14.", kLocations, 72, -1, 8, 0, 56, 112, 120, 68, 136, 208, 40},
});

// The same in all of those.
constexpr int kTypeAt = 8;
constexpr int kLengthAt = 16;
constexpr int kBytesAt = 32;
constexpr int kStringStateAt = 32;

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
  std::string Text(Address object, int ascii_size) const {
    const auto state = At<std::uint32_t>(object, kStringStateAt);
    const std::size_t width = state >> 2 & 7;
    const bool compact = (state & 32) != 0;
    const bool ascii = (state & 64) != 0;
    if (!compact || width == 0 || width > 4) return "";
    const int more = ascii ? 0 : ascii_size == 48 ? 24 : 16;
    const std::string units =
        Bytes(object + static_cast<Address>(ascii_size + more),
              std::min<std::size_t>(At(object, kLengthAt), 4096) * width);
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
  // Builds without a GIL export this, and have other layouts.
  if (version == nullptr || this_thread == nullptr || sizeof(Address) != 8 ||
      image.Export("_Py_MergeZeroLocalRefcount") != nullptr) {
    return std::nullopt;
  }
  const char* const text = version();
  for (const PythonLayout& layout : kPythonLayouts) {
    if (!absl::StartsWith(text, layout.version)) continue;
    return Python{image.Extent(), &layout,
                  reinterpret_cast<void* (*)()>(this_thread),
                  image.Export("PyCode_Type")};
  }
  return std::nullopt;
}

std::vector<SourcePlace> PythonFrames(const Python& python) {
  const PythonLayout& layout = *python.layout;
  const PythonMemory memory;
  Address frame =
      memory.At(reinterpret_cast<Address>(python.this_thread()), layout.frame);
  if (layout.in_cframe >= 0) frame = memory.At(frame, layout.in_cframe);

  std::vector<SourcePlace> places;
  for (std::size_t depth = 0; frame != 0 && depth < kMostScriptFrames;
       ++depth, frame = memory.At(frame, layout.caller)) {
    // The low bits are a tag in later versions.
    const Address code = memory.At(frame, layout.code) & ~Address{3};
    if (memory.At<const void*>(code, kTypeAt) != python.code_type) continue;
    std::string file =
        memory.Text(memory.At(code, layout.file), layout.ascii_size);
    if (file.empty() || file == "<shim>") continue;
    const std::int64_t offset =
        layout.table_format == kLocations
            ? static_cast<std::int64_t>(memory.At(frame, layout.instruction) -
                                        code -
                                        static_cast<Address>(layout.bytecode))
            : std::int64_t{memory.At<int>(frame, layout.instruction)} *
                  (layout.table_format == kRanges ? 2 : 1);
    const Address table = memory.At(code, layout.line_table);
    const std::int64_t line =
        memory.At<int>(code, layout.first_line) +
        LineDelta(layout.table_format,
                  memory.Bytes(table + kBytesAt, memory.At(table, kLengthAt)),
                  offset);
    places.push_back(
        {memory.Text(memory.At(code, layout.name), layout.ascii_size),
         std::move(file), static_cast<int>(line)});
  }
  return places;
}

}  // namespace clguard::platform
