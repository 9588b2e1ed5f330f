#include "layer/tools/cli/explain/snapshot.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "layer/platform/os/mapped_file.h"
#include "layer/platform/os/process.h"
#include "layer/tools/host/paths.h"

namespace clguard::tools::explain {
namespace {

using journal::File;

// Each of these holds at every moment, in a file that is being written too.
bool IsSound(const File& file) {
  const auto fits = [](const auto& list) {
    return list.count <= list.kCapacity;
  };
  const auto is_call = [&](const journal::Call& call) {
    return call.name <= file.names.kCapacity &&
           call.kernel <= file.kernels.kCapacity;
  };
  const auto is_open_call = [&](const journal::OpenCall& open) {
    return is_call(open.call) && open.activity <= journal::Activity::kCallback;
  };
  const auto is_thread = [&](const journal::Thread& thread) {
    return std::ranges::all_of(thread.open, is_open_call) &&
           std::ranges::all_of(thread.history, is_call);
  };
  const auto is_queue = [](const journal::Queue& queue) {
    return std::ranges::all_of(queue.commands, [](const auto& command) {
      return command.argument_count() <= command.arguments.size();
    });
  };
  const auto is_name = [](const auto& name) {
    return std::ranges::all_of(name(), absl::ascii_isprint);
  };
  const auto is_site = [&](const journal::Site& site) {
    return site.module <= file.modules.kCapacity;
  };
  const auto is_usage = [](const journal::Usage& usage) {
    return usage.kind() <= journal::Memory::kUsm;
  };
  return file.header.size == sizeof file && file.end() == journal::kMagic &&
         file.header.stage() <= journal::Stage::kStopped &&
         fits(file.drivers) && fits(file.devices) && fits(file.names) &&
         fits(file.sites) && fits(file.modules) && fits(file.kernels) &&
         fits(file.usage) && fits(file.threads) &&
         std::ranges::all_of(file.names.items, is_name) &&
         std::ranges::all_of(file.sites.items, is_site) &&
         std::ranges::all_of(file.usage.items, is_usage) &&
         std::ranges::all_of(file.queues, is_queue) &&
         std::ranges::all_of(file.threads.items, is_thread);
}

// `size` bytes of it have been read. Empty if all is well.
std::string FaultOf(const File& file, std::size_t size, bool has_more) {
  const journal::Header& header = file.header;
  const std::string_view start(header.magic.bytes.data(),
                               std::min(size, journal::kMagic.size()));
  if (size == 0) return "is empty, so it is no journal";
  if (start == "clguard journal\r") {
    return "is damaged: it was copied as text. Send it as a binary file";
  }
  if (!journal::kMagic.starts_with(start)) {
    return "is not a journal. CLGUARD_JOURNAL writes one; if it was "
           "compressed, unpack it";
  }
  if (size >= offsetof(journal::Header, size) &&
      header.version != journal::kVersion) {
    return absl::StrFormat(
        "is a journal of version %d, and this clguard reads version %d",
        header.version, journal::kVersion);
  }
  if (size < sizeof file) {
    return absl::StrFormat("is cut short: it has %d of a journal's %d bytes",
                           size, sizeof file);
  }
  if (has_more) {
    return absl::StrFormat("is damaged: it has more than a journal's %d bytes",
                           sizeof file);
  }
  return IsSound(file) ? "" : "is damaged: it holds what no journal can";
}

}  // namespace

Snapshot TakeSnapshot(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(PathOf(path), ignored)) {
    throw std::runtime_error(path + " is a folder, not a journal");
  }
  // First, so that what is read of a dead process is final.
  const bool is_live = platform::IsMapped(path);
  std::ifstream stream(PathOf(path), std::ios::binary);
  if (!stream) {
    throw std::runtime_error("cannot read " + path + ": " +
                             std::strerror(errno));
  }
  auto file = std::make_unique<File>();
  stream.read(reinterpret_cast<char*>(file.get()), sizeof(File));
  const auto size = static_cast<std::size_t>(stream.gcount());
  const std::string fault = FaultOf(*file, size, stream.peek() != EOF);
  if (!fault.empty()) throw std::runtime_error(path + " " + fault);
  const bool is_copy =
      !is_live && file->header.identity != platform::FileIdentity(path);
  return {std::move(file), is_live, is_copy,
          is_live ? std::optional(platform::Milliseconds()) : std::nullopt};
}

std::string Printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(shown, absl::ascii_iscntrl, '?');
  return shown;
}

}  // namespace clguard::tools::explain
