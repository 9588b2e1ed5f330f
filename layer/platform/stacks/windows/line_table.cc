// The names of opcodes and forms are those of DWARF 5, sections 6.2 and 7.22.

#include "layer/platform/stacks/windows/line_table.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"

namespace clguard::platform {
namespace {

// Gives zeros once it has run out.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  bool AtEnd() const { return rest_.empty(); }
  std::size_t Left() const { return rest_.size(); }

  std::string_view Take(std::uint64_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::uint64_t Fixed(std::size_t size) {
    const std::string_view bytes = Take(size);
    std::uint64_t value = 0;
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte) {
      value = value << 8 | static_cast<unsigned char>(*byte);
    }
    return value;
  }
  // A signed number comes in two's complement.
  std::uint64_t Leb128(bool is_signed = false) {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::uint64_t byte = Fixed(1);
      value |= (byte & 0x7f) << shift;
      if ((byte & 0x80) != 0) continue;
      const bool is_negative = is_signed && (byte & 0x40) != 0;
      return is_negative ? value | ~std::uint64_t{0x7f} << shift : value;
    }
    return value;
  }
  std::string_view Text() {
    const std::string_view text = Take(rest_.find('\0'));
    Take(1);
    return text;
  }

 private:
  std::string_view rest_;
};

struct Row {
  std::uint64_t address = 0, file = 1, line = 1;
  bool ends_sequence = false;
};

// The line program of one translation unit.
class Unit {
 public:
  // Takes it off the front of `section`.
  explicit Unit(Cursor& section) {
    std::uint64_t length = section.Fixed(4);
    if (length == 0xffffffff) {
      offset_size_ = 8;
      length = section.Fixed(8);
    }
    Cursor unit(section.Take(length));
    version_ = unit.Fixed(2);
    if (version_ >= 5) unit.Take(2);  // The sizes of an address and a segment.
    tables_ = Cursor(unit.Take(unit.Fixed(offset_size_)));
    instruction_size_ = tables_.Fixed(1);
    tables_.Take(version_ >= 4 ? 2 : 1);  // For VLIW, and for breakpoints.
    line_base_ = (tables_.Fixed(1) ^ 0x80) - 0x80;  // A signed byte.
    line_range_ = tables_.Fixed(1);
    opcode_base_ = tables_.Fixed(1);
    operand_counts_ = tables_.Take(opcode_base_ - 1);
    if (version_ >= 2 && version_ <= 5 && line_range_ != 0 &&
        operand_counts_.size() + 1 == opcode_base_) {
      program_ = unit;
    }
  }

  void ForEachRow(absl::FunctionRef<void(const Row&)> visit) const {
    Row row;
    for (Cursor code = program_; !code.AtEnd();) {
      if (!Step(code, row)) continue;
      visit(row);
      if (row.ends_sequence) row = {};
    }
  }

  std::string FileName(std::uint64_t index, std::string_view names) const {
    Cursor tables = tables_;
    const std::vector<Path> folders = ReadPaths(tables, names, false);
    const std::vector<Path> files = ReadPaths(tables, names, true);
    if (index >= files.size()) return "";
    std::string path(files[index].name);
    // The first folder is the one that the compiler ran in.
    const auto prepend = [&](std::uint64_t folder) {
      if (!IsAbsolute(path) && folder < folders.size() &&
          !folders[folder].name.empty()) {
        path.insert(0, std::string(folders[folder].name) + '/');
      }
    };
    if (files[index].folder != 0) prepend(files[index].folder);
    prepend(0);
    return path;
  }

 private:
  struct Path {
    std::string_view name;
    std::uint64_t folder = 0;
  };

  static bool IsAbsolute(std::string_view path) {
    return path.find_first_of("/\\") == 0 || path.find(':') == 1;
  }

  // Runs one instruction, and returns whether it completes a row.
  bool Step(Cursor& code, Row& row) const {
    enum : std::uint8_t {
      kExtended,
      kCopy,
      kAdvancePc,
      kAdvanceLine,
      kSetFile,
      kConstAddPc = 8,
      kFixedAdvancePc,
    };
    enum : std::uint8_t { kEndSequence = 1, kSetAddress };
    const auto advance = [&](std::uint64_t special) {
      row.address += (special - opcode_base_) / line_range_ * instruction_size_;
    };
    const std::uint64_t opcode = code.Fixed(1);
    if (opcode >= opcode_base_) {
      advance(opcode);
      row.line += line_base_ + (opcode - opcode_base_) % line_range_;
      return true;
    }
    switch (opcode) {
      case kExtended: {
        Cursor operands(code.Take(code.Leb128()));
        const std::uint64_t kind = operands.Fixed(1);
        if (kind == kSetAddress) row.address = operands.Fixed(operands.Left());
        row.ends_sequence = kind == kEndSequence;
        return row.ends_sequence;
      }
      case kAdvancePc:
        row.address += code.Leb128() * instruction_size_;
        break;
      case kAdvanceLine:
        row.line += code.Leb128(true);
        break;
      case kSetFile:
        row.file = code.Leb128();
        break;
      case kConstAddPc:
        advance(255);
        break;
      case kFixedAdvancePc:
        row.address += code.Fixed(2);
        break;
      default:
        for (char i = 0; i < operand_counts_[opcode - 1]; ++i) code.Leb128();
    }
    return opcode == kCopy;
  }

  // One field of a version 5 table: a text or a number, by its form.
  Path ReadField(Cursor& tables, std::uint64_t form,
                 std::string_view names) const {
    enum : std::uint8_t {
      kData2 = 0x05,
      kString = 0x08,
      kData1 = 0x0b,
      kUdata = 0x0f,
      kData16 = 0x1e,
      kLineStrp = 0x1f,
    };
    switch (form) {
      case kString:
        return {tables.Text()};
      case kLineStrp: {
        Cursor name(names);
        name.Take(tables.Fixed(offset_size_));
        return {name.Text()};
      }
      case kData1:
        return {"", tables.Fixed(1)};
      case kData2:
        return {"", tables.Fixed(2)};
      case kUdata:
        return {"", tables.Leb128()};
      default:
        tables.Take(form == kData16 ? 16 : tables.Left());
        return {};
    }
  }

  std::vector<Path> ReadPaths(Cursor& tables, std::string_view names,
                              bool are_files) const {
    if (version_ < 5) {
      std::vector<Path> paths(1);  // These count from one.
      for (auto name = tables.Text(); !name.empty(); name = tables.Text()) {
        paths.push_back({name, are_files ? tables.Leb128() : 0});
        // The file's time and size.
        for (int i = 0; are_files && i < 2; ++i) tables.Leb128();
      }
      return paths;
    }
    enum : std::uint8_t { kPath = 1, kDirectoryIndex };
    std::vector<std::pair<std::uint64_t, std::uint64_t>> format(
        tables.Fixed(1));
    for (auto& [content, form] : format) {
      content = tables.Leb128();
      form = tables.Leb128();
    }
    const std::uint64_t count = tables.Leb128();
    std::vector<Path> paths(std::min<std::uint64_t>(count, tables.Left()));
    for (Path& path : paths) {
      for (const auto& [content, form] : format) {
        const Path field = ReadField(tables, form, names);
        if (content == kPath) path.name = field.name;
        if (content == kDirectoryIndex) path.folder = field.folder;
      }
    }
    return paths;
  }

  std::size_t offset_size_ = 4;
  std::uint64_t version_, instruction_size_, line_base_, line_range_,
      opcode_base_;
  std::string_view operand_counts_;
  Cursor tables_{""}, program_{""};
};

}  // namespace

LineTable::LineTable(std::string_view programs, std::string_view names)
    : programs_(programs), names_(names) {
  for (Cursor section(programs_); !section.AtEnd();) {
    const std::size_t unit = programs_.size() - section.Left();
    bool is_first = true;
    Unit(section).ForEachRow([&](const Row& row) {
      if (std::exchange(is_first, row.ends_sequence)) {
        sequences_.push_back({row.address, 0, unit});
      }
      sequences_.back().end = row.address;
    });
  }
}

void LineTable::Describe(std::uint64_t address, SourcePlace& place) const {
  const auto found = std::ranges::find_if(sequences_, [&](const Sequence& it) {
    return it.begin <= address && address < it.end;
  });
  if (found == sequences_.end()) return;
  Cursor section(std::string_view(programs_).substr(found->unit));
  const Unit unit(section);
  Row last{.ends_sequence = true};
  unit.ForEachRow([&](const Row& row) {
    if (!last.ends_sequence && last.address <= address &&
        address < row.address) {
      place.file = unit.FileName(last.file, names_);
      place.line = place.file.empty() ? 0 : static_cast<int>(last.line);
    }
    last = row;
  });
}

}  // namespace clguard::platform
