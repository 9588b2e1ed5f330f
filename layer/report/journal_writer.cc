#include "layer/report/journal_writer.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <memory>
#include <new>
#include <optional>
#include <string>

#include "absl/base/attributes.h"
#include "absl/strings/str_cat.h"
#include "layer/platform/os/mapped_file.h"
#include "layer/platform/os/process.h"
#include "layer/platform/stacks/return_slots.h"
#include "layer/report/log.h"
#include "layer/settings.h"

namespace clguard::journal {
namespace {

// What is known of a return address, as an Index holds it.
struct KnownFrame {
  Id site;  // 0 for a loader's or a layer's, which is no caller.
  std::uint16_t is_known;
  std::uint32_t to_next;  // In words. 0 if it varies, or none follows.
};

// The loader's and the layers' included.
constexpr std::size_t kMostSteps = 16;

// Linked by Writer::earlier_.
constinit std::atomic<Writer*> newest_writer = nullptr;

// The stage of the journal at `path`, or nothing for any other file. One that
// is missing or empty has nothing to lose, like one whose process exited.
std::optional<Stage> StageOf(const std::string& path) {
  if (platform::IsStream(path)) return std::nullopt;
  std::string start;
  platform::ReadFile(path, start, sizeof(Header));
  if (start.empty()) return Stage::kExited;
  if (!start.starts_with(kMagic)) return std::nullopt;
  start.resize(sizeof(Header));
  Stage stage{};
  std::memcpy(&stage, &start[offsetof(Header, stage)], sizeof stage);
  return stage;
}

// Another process's journal is never written or cut, which would end that
// process. Returns what is in the way.
std::optional<std::string> MakeWay(std::string& path) {
  if (platform::IsMapped(path)) {
    absl::StrAppend(&path, ".", platform::ProcessId());
    if (platform::IsMapped(path)) return "another process is writing it";
  }
  const std::optional<Stage> stage = StageOf(path);
  if (!stage) return "that file exists, and is no journal";
  // A restart must not destroy the account of a crash.
  platform::MoveAside(path, stage == Stage::kExited ? "" : path + ".old");
  return std::nullopt;
}

void WriteHeader(File& file, const std::string& path) {
  Header& header = file.header;
  header.version = kVersion;
  header.size = sizeof file;
  header.process = static_cast<std::uint64_t>(platform::ProcessId());
  header.started = std::time(nullptr);
  header.time = platform::Milliseconds();
  header.identity = platform::FileIdentity(path);
  header.layer_version.Set(CLGUARD_VERSION);
  header.mode.Set(Name(CurrentSettings().mode));
  header.program.Set(platform::ProgramFile());
  for (std::size_t kind = 0; kind < kMemoryKinds; ++kind) {
    file.usage[file.usage.Add()].kind.Set(static_cast<Memory>(kind));
  }
  file.end.Set(kMagic);
  header.magic.Set(kMagic);
}

// Null if there is none to be had.
File* CreateJournalFile() {
  const std::optional<std::string> list = platform::GetVariable(kListVariable);
  const std::string& pattern = CurrentSettings().journal;
  std::string path;
  std::optional<std::string> fault;
  if (!pattern.empty()) {
    path = report::ExpandPath(pattern);
    fault = MakeWay(path);
  } else if (list) {
    // A process keeps its id when it becomes another program.
    path = absl::StrCat(*list, ".", platform::ProcessId(), ".",
                        platform::Clock::now().time_since_epoch().count());
  } else {
    return nullptr;
  }
  void* memory = nullptr;
  if (!fault) {
    if (const auto error = platform::MapNewFile(path, sizeof(File), memory)) {
      fault = error.message();
    }
  }
  if (fault) {
    // The user did not ask for the one of `clguard run`.
    if (!pattern.empty()) {
      report::Warn(
          absl::StrCat("cannot keep a journal in ", path, ": ", *fault));
    }
    return nullptr;
  }
  auto* const file = static_cast<File*>(memory);
  WriteHeader(*file, path);
  if (list) {
    platform::AppendToFile(
        *list,
        absl::StrCat(platform::ProcessId(), " ", platform::ParentId(), " ",
                     path, std::string(1, '\0')),
        platform::IfMissing::kFail);
  }
  return file;
}

// Finds the item of `key`, or adds one and has it filled in.
template <class Lookup, class Items, class Fill>
Id InternItem(Lookup& index, std::uint64_t key, Items& items, Fill fill) {
  if (const std::uint64_t known = index.Find(key)) {
    return static_cast<Id>(known);
  }
  const Id id = items.Add();
  if (id == 0) return 0;
  fill(items[id]);
  return static_cast<Id>(index.Add(key, id));
}

}  // namespace

// In a forked child. A call that is in progress goes on writing, to nowhere.
void LeaveToParent() {
  writer = nullptr;
  for (Writer* each = newest_writer.exchange(nullptr); each != nullptr;
       each = each->earlier_) {
    platform::ReplaceWithZeros(each->file_, sizeof(File));
  }
}

bool IsAskedFor() {
  return !CurrentSettings().journal.empty() ||
         platform::GetVariable(kListVariable);
}

Writer* Open() {
  NoteStage(Stage::kStopped);
  wanted = false;
  writer = nullptr;
  std::unique_ptr<Writer, void (*)(void*)> made(
      static_cast<Writer*>(std::calloc(1, sizeof(Writer))), std::free);
  if (made == nullptr) throw std::bad_alloc();
  made->file_ = CreateJournalFile();
  if (made->file_ == nullptr) return nullptr;
  static constinit std::atomic<bool> watches_forks = false;
  if (!watches_forks.exchange(true)) platform::InForkedChildren(LeaveToParent);
  made->earlier_ = newest_writer.exchange(made.get());
  writer = made.get();
  wanted = true;
  return made.release();
}

void NoteStage(Stage stage, int exit_status) {
  const Writer* const current = writer;
  if (current != nullptr && stage > current->file().header.stage()) {
    current->file().header.exit_status.Set(exit_status);
    current->file().header.stage.Set(stage);
  }
}

Id Writer::KernelNamed(std::string_view name) {
  return InternItem(kernels_, HashOf(name) | 1, file_->kernels,
                    [&](auto& kernel) { kernel.Set(name); });
}

Id Writer::UsageOf(Caller caller, Memory kind) {
  const auto rest = static_cast<Id>(static_cast<Id>(kind) + 1);
  if (caller == 0) return rest;
  // A site's Id leaves its four highest bits free.
  static_assert(decltype(File::sites)::kCapacity < 1 << 12);
  const Id id = InternItem(usage_, caller | std::uint64_t{rest} << 60,
                           file_->usage, [&](Usage& usage) {
                             usage.caller.Set(caller);
                             usage.kind.Set(kind);
                           });
  return id != 0 ? id : rest;
}

Origin Writer::Trace(const char* call, Address address, const Address* slot,
                     Stack stack) {
  constexpr std::size_t kRoomToLearn = 32 << 10;
  const Id name = InternItem(names_, reinterpret_cast<Address>(call),
                             file_->names, [&](auto& text) { text.Set(call); });
  const Origin start{call, address, slot, 0, {}, {}, name};
  Origin origin = start;
  const std::size_t room =
      stack.RoomAt(slot != nullptr ? slot : &origin.address);
  const Address stack_end = room != 0 ? stack.lowest + stack.size : 0;
  if (address != 0 && !Follow(origin, stack_end) && room >= kRoomToLearn &&
      !frames_.IsFull()) {
    report::IgnoringOom([&] { LearnFrames(address, slot); });
    Follow(origin = start, stack_end);
  }
  return origin;
}

// A frame of varying size makes it read a word that is no return address, once.
ABSL_ATTRIBUTE_NO_SANITIZE_ADDRESS ABSL_ATTRIBUTE_NO_SANITIZE_THREAD bool
Writer::Follow(Origin& origin, Address stack_end) const {
  Address address = origin.address;
  std::size_t offset = 0;
  int bits = 0;
  for (std::size_t step = 0; step < kMostSteps; ++step) {
    const auto frame = std::bit_cast<KnownFrame>(frames_.Find(address));
    if (frame.is_known == 0) return false;
    origin.caller |= Caller{frame.site} << bits;
    if (frame.site != 0) bits += kCallerBits;
    offset += frame.to_next;
    if (bits == 64 || frame.to_next == 0 ||
        reinterpret_cast<Address>(origin.slot) + offset * sizeof address >=
            stack_end) {
      break;
    }
    address = origin.slot[offset];
    if (step >= origin.marks.size() || offset > UINT16_MAX) {
      origin.call = nullptr;
    }
    for (std::size_t i = step; i < origin.marks.size(); ++i) {
      origin.marks[i] = static_cast<std::uint32_t>(address);
      origin.offsets[i] = static_cast<std::uint16_t>(offset);
    }
  }
  return true;
}

void Writer::LearnFrames(Address address, const Address* slot) {
  std::array<const Address*, kMostSteps> outer{};
  if (slot != nullptr) platform::ReturnSlotsAbove(slot, outer);
  int bits = 0;
  for (const Address* const next : outer) {
    const auto to_next =
        static_cast<std::uint32_t>(next != nullptr ? next - slot : 0);
    const std::uint64_t known = frames_.Find(address);
    auto frame =
        std::bit_cast<KnownFrame>(known != 0 ? known : AddSite(address));
    frame.to_next = known == 0 || frame.to_next == to_next ? to_next : 0;
    frames_.Replace(address, std::bit_cast<std::uint64_t>(frame));
    if (frame.site != 0) bits += kCallerBits;
    if (bits == 64 || frame.to_next == 0) return;
    slot = next;
    address = *next;
  }
}

std::uint64_t Writer::AddSite(Address address) {
  using Role = platform::Module::Role;
  // A return address may already belong to the next line or function.
  const Address call = address - 1;
  const std::optional<platform::Module> module = platform::ModuleAt(call);
  KnownFrame frame{.site = 0, .is_known = 1, .to_next = 0};
  if (!module ||
      (module->role != Role::kLoader && module->role != Role::kLayer)) {
    frame.site = file_->sites.Add();
  }
  if (frame.site != 0 && module) {
    Site& site = file_->sites[frame.site];
    site.offset = static_cast<std::uint32_t>(call - module->base);
    site.module = InternItem(
        modules_, HashOf(module->path) | 1, file_->modules, [&](Module& added) {
          added.path.Set(platform::AbsolutePath(module->path));
          added.build = BuildOf(module->path);
        });
  }
  return std::bit_cast<std::uint64_t>(frame);
}

}  // namespace clguard::journal
