#include "layer/objects/census.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "layer/objects/lifetime.h"
#include "layer/objects/mappings.h"
#include "layer/objects/sites.h"
#include "layer/objects/table.h"
#include "layer/platform/exit/exit_hooks.h"
#include "layer/report/finding.h"

namespace clguard::objects {
namespace {

template <class Visit>
void ForEachLive(Visit visit) {
  ForEachRecord([&](Record& record) {
    if (record.Load().count != 0 && record.type() != Type::kRootDevice) {
      visit(record.type(), record.made(), record);
    }
  });
  for (const Mapping& mapping : OpenMappings()) {
    Record* mem = mapping.mem.get();
    if (mem != nullptr && mem->Load().count != 0) {
      visit(Type::kMapping, mapping.made, *mem);
    }
  }
}

// Needs no hold, whose end could move the driver's release to this thread. So
// the program's own memory, whose size is in the details, is left out.
std::uint64_t DriverBytes(const Record& record) {
  return record.extra().size();
}

std::string Amount(Type type, std::uint64_t count, std::uint64_t bytes) {
  return absl::StrFormat(
      "%d %s%s%s", count, Info(type).name, count == 1 ? "" : "s",
      bytes != 0 ? absl::StrFormat(" (%d bytes)", bytes) : "");
}

// One measure of a site. Releases are not followed, so `bound` is only an upper
// bound, and the table is counted when that says that a mark may be near.
template <std::uint64_t kFirstMark>
struct Gauge {
  std::uint64_t Mark() const { return std::max(kFirstMark, 2 * told); }

  bool Add(std::uint64_t amount) {
    bound += amount;
    // A site that stays just under its mark must not cost a count each time.
    return bound >= std::max(Mark(), counted + Mark() / 8);
  }

  // Returns whether the mark is passed.
  bool Set(std::uint64_t live) {
    bound = counted = live;
    if (live < Mark()) return false;
    told = live;
    return true;
  }

  std::uint64_t bound = 0, counted = 0, told = 0;
};

struct Growth {
  Gauge<8192> objects;
  Gauge<std::uint64_t{256} << 20> bytes;
};

Growth& GrowthAt(report::StackId site)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::sites) {
  static auto* const sites = new std::map<report::StackId, Growth>;
  return (*sites)[site];
}

}  // namespace

std::vector<report::Summary::Objects> Census() {
  std::vector<report::Summary::Objects> counts;
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    counts.push_back({kTypes[i].name, CreatedCount(static_cast<Type>(i)), 0});
  }
  ForEachLive([&](Type type, report::StackId, const Record&) {
    ++counts[static_cast<std::size_t>(type)].live;
  });
  counts.erase(counts.begin() + static_cast<int>(Type::kRootDevice));
  return counts;
}

std::vector<report::Summary::Site> LargestSites() {
  constexpr std::size_t kMostSites = 100;
  std::map<std::pair<Type, report::StackId>, report::Summary::Site> totals;
  ForEachLive([&](Type type, report::StackId made, const Record& record) {
    report::Summary::Site& site = totals[{type, made}];
    site = {Info(type).name, made, site.count + 1,
            site.bytes + (type == Type::kMapping ? 0 : DriverBytes(record))};
  });
  std::vector<report::Summary::Site> sites;
  sites.reserve(totals.size());
  for (const auto& total : totals) sites.push_back(total.second);
  // An object weighs about this much in a driver, besides its memory.
  constexpr std::uint64_t kObjectBytes = 512;
  std::ranges::sort(sites, std::greater(), [](const auto& site) {
    return site.count * kObjectBytes + site.bytes;
  });
  sites.resize(std::min(sites.size(), kMostSites));
  return sites;
}

void WatchGrowth(const Record& record, report::StackId made) {
  std::uint64_t count = 1;
  std::uint64_t bytes = DriverBytes(record);
  {
    const platform::Guard guard(locks::sites);
    Growth& growth = GrowthAt(made);
    const bool many = growth.objects.Add(count);
    if (!growth.bytes.Add(bytes) && !many) return;
  }
  ForEachRecord([&](const Record& other) {
    if (other.Load().count != 0 && other.made() == made &&
        other.type() == record.type()) {
      ++count;
      bytes += DriverBytes(other);
    }
  });
  {
    const platform::Guard guard(locks::sites);
    Growth& growth = GrowthAt(made);
    const bool many = growth.objects.Set(count);
    // One large buffer is not growth.
    if ((!growth.bytes.Set(bytes) && !many) || count == 1) return;
  }
  const std::string what =
      Amount(record.type(), count, bytes) + " from one site are live";
  report::Report({.kind = report::FindingKind::kGrowth,
                  .call = "running",
                  .object = Info(record.type()).name,
                  .what = what,
                  .action = "will say so again if that doubles",
                  .made = made,
                  .blames_caller = false,
                  .notice = true,
                  .count = count,
                  .bytes = bytes});
}

void ReportLeaks() {
  constexpr std::size_t kMostListed = 8;
  struct Total {
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
    std::set<std::string> names;
    std::vector<report::StackId> retains;
  };
  std::map<std::pair<Type, report::StackId>, Total> totals;
  ForEachLive([&](Type type, report::StackId made, Record& record) {
    Total& total = totals[{type, made}];
    ++total.count;
    if (type == Type::kMapping) return;
    if (const Hold hold(&record); hold) total.bytes += Bytes(record);
    if (const std::string name = KernelName(record);
        !name.empty() && total.names.size() < kMostListed) {
      total.names.insert('"' + name + '"');
    }
    for (const report::StackId retain : UnmatchedRetains(record)) {
      if (total.retains.size() < kMostListed &&
          std::ranges::count(total.retains, retain) == 0) {
        total.retains.push_back(retain);
      }
    }
  });
  for (const auto& [place, total] : totals) {
    // A driver that is a client of another may leave its own to the OS.
    if (platform::IsDriverCode(report::CallSite(place.second).address))
      continue;
    std::string what = Amount(place.first, total.count, total.bytes);
    if (!total.names.empty()) {
      what += " (" + absl::StrJoin(total.names, ", ") + ")";
    }
    what += " never released";
    report::Report({.kind = report::FindingKind::kLeak,
                    .call = "exit",
                    .object = Info(place.first).name,
                    .what = what,
                    .action = "counted at exit",
                    .made = place.second,
                    .retained = total.retains,
                    .blames_caller = false,
                    .count = total.count,
                    .bytes = total.bytes});
  }
}

}  // namespace clguard::objects
