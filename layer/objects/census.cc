#include "layer/objects/census.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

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
struct Gauge {
  std::uint64_t Mark() const { return std::max(first_mark, 2 * told); }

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

  std::uint64_t first_mark;
  std::uint64_t bound = 0, counted = 0, told = 0;
};

// Drivers have room for only a few hundred of these, wherever they were made.
bool IsScarce(Type type) {
  return type == Type::kQueue || type == Type::kContext;
}

struct Growth {
  Gauge objects;
  Gauge bytes{std::uint64_t{256} << 20};
};

Growth& GrowthOf(Type type, report::StackId site)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::sites) {
  static auto* const growths =
      new std::map<std::pair<Type, report::StackId>, Growth>;
  const bool scarce = IsScarce(type);
  return growths
      ->try_emplace({type, scarce ? report::kNoStack : site},
                    Growth{{scarce ? 128U : 8192U}})
      .first->second;
}

// An unrolled loop has several stacks that read the same.
std::vector<report::StackId> DistinctStacks(
    const std::set<report::StackId>& stacks, std::size_t most) {
  std::vector<report::StackId> distinct;
  std::set<std::string> texts;
  for (const report::StackId stack : stacks) {
    if (distinct.size() == most) break;
    if (texts.insert(report::FormatStack("", report::Resolve(stack))).second) {
      distinct.push_back(stack);
    }
  }
  return distinct;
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
  const Type type = record.type();
  std::uint64_t count = 1;
  std::uint64_t bytes = DriverBytes(record);
  {
    const platform::Guard guard(locks::sites);
    Growth& growth = GrowthOf(type, made);
    const bool many = growth.objects.Add(count);
    if (!growth.bytes.Add(bytes) && !many) return;
  }
  std::map<report::StackId, std::uint64_t> sites = {{made, 1}};
  ForEachRecord([&](const Record& other) {
    if (other.Load().count != 0 && other.type() == type &&
        (other.made() == made || IsScarce(type))) {
      ++count;
      ++sites[other.made()];
      bytes += DriverBytes(other);
    }
  });
  {
    const platform::Guard guard(locks::sites);
    Growth& growth = GrowthOf(type, made);
    const bool many = growth.objects.Set(count);
    // One large buffer is not growth.
    if ((!growth.bytes.Set(bytes) && !many) || count == 1) return;
  }
  const auto [site, share] = *std::ranges::max_element(
      sites, {}, [](const auto& each) { return each.second; });
  const std::string what =
      Amount(type, count, bytes) +
      (share == count
           ? " from one site are live"
           : absl::StrFormat(" are live, up to %d from one site", share));
  report::Report({.kind = report::FindingKind::kGrowth,
                  .call = "running",
                  .object = Info(type).name,
                  .what = what,
                  .action = "will say so again if that doubles",
                  .made = site,
                  .blames_caller = false,
                  .notice = true,
                  .count = count,
                  .bytes = bytes});
}

std::vector<Leftover> Leftovers() {
  std::vector<Leftover> leftovers;
  ForEachRecord([&](Record& record) {
    const WeakRef object(record);
    const std::uint32_t count = record.Load().count;
    if (count != 0 && record.type() != Type::kRootDevice) {
      leftovers.push_back({object, record.type(), record.made(), count});
    }
  });
  for (const auto& [made, count] : MappingsNeverUnmapped()) {
    leftovers.push_back({{}, Type::kMapping, made, count});
  }
  return leftovers;
}

void ForEachLeak(std::span<const Leftover> leftovers, std::string_view call,
                 std::string_view action,
                 absl::FunctionRef<void(const report::Finding&)> visit) {
  constexpr std::size_t kMostListed = 8;
  struct Total {
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
    std::set<std::string> names;
    std::set<report::StackId> retains;
  };
  std::map<std::tuple<Type, report::StackId, bool>, Total> totals;
  for (const Leftover& leftover : leftovers) {
    if (leftover.type == Type::kMapping) {
      totals[{leftover.type, leftover.made, false}].count += leftover.count;
      continue;
    }
    const Hold object(leftover.object);
    if (!object) continue;
    Total& total =
        totals[{leftover.type, leftover.made, leftover.only_retained}];
    ++total.count;
    total.bytes += Bytes(*object);
    if (const std::string name = KernelName(*object);
        !name.empty() && total.names.size() < kMostListed) {
      total.names.insert('"' + name + '"');
    }
    for (const report::StackId retain : UnmatchedRetains(*object)) {
      total.retains.insert(retain);
    }
  }
  for (const auto& [place, total] : totals) {
    const auto [type, made, only_retained] = place;
    // A driver that is a client of another may leave its own to the OS.
    if (platform::IsDriverCode(report::CallSite(made).address)) continue;
    std::string what = Amount(type, total.count, total.bytes);
    if (!total.names.empty()) {
      what += " (" + absl::StrJoin(total.names, ", ") + ")";
    }
    if (only_retained) what += " retained and";
    what += type == Type::kMapping ? " never unmapped" : " never released";
    const auto retains = DistinctStacks(total.retains, kMostListed);
    visit({.kind = report::FindingKind::kLeak,
           .call = call,
           .object = Info(type).name,
           .what = what,
           .action = action,
           .made = made,
           .retained = retains,
           .blames_caller = false,
           .count = total.count,
           .bytes = total.bytes});
  }
}

void ReportLeaks() {
  ForEachLeak(Leftovers(), "exit", "counted at exit", report::Report);
  // The objects are freed next, so they are not counted again either.
  ForgiveMappings();
}

}  // namespace clguard::objects
