#include "layer/objects/scopes.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/str_format.h"
#include "layer/objects/census.h"
#include "layer/objects/table.h"

namespace clguard::objects {
namespace {

struct Owners {
  Leftover leftover;  // As last seen.
  ScopeId maker = 0;
  // The references that open scopes answer for.
  std::map<ScopeId, std::uint64_t> shares;
};

struct Scopes {
  // Puts what has changed since the last time down to the newest scope.
  void Settle(const std::vector<Leftover>& leftovers,
              const std::vector<report::FindingGroup>& groups);

  ScopeId last = 0;
  // How often each group of findings happened in each scope.
  std::map<ScopeId, std::map<std::size_t, std::uint64_t>> open;
  std::vector<std::uint64_t> group_counts;
  std::map<std::tuple<const Record*, std::uint32_t, report::StackId>, Owners>
      owners;
};

Scopes& AllScopes() ABSL_EXCLUSIVE_LOCKS_REQUIRED(locks::sites) {
  static auto* const scopes = new Scopes;
  return *scopes;
}

// A release does not say whose reference it ends. Taking it for a scope's, the
// newest first, can miss a leak but cannot invent one.
void TakeFromShares(Owners& owners, std::uint64_t released) {
  while (released != 0 && !owners.shares.empty()) {
    const auto newest = std::prev(owners.shares.end());
    const std::uint64_t taken = std::min(released, newest->second);
    released -= taken;
    if ((newest->second -= taken) == 0) owners.shares.erase(newest);
  }
}

void Scopes::Settle(const std::vector<Leftover>& leftovers,
                    const std::vector<report::FindingGroup>& groups) {
  const ScopeId newest = open.empty() ? 0 : open.rbegin()->first;
  group_counts.resize(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const std::uint64_t before =
        std::exchange(group_counts[i], groups[i].count);
    if (newest != 0 && !groups[i].notice && groups[i].count > before) {
      open[newest][i] += groups[i].count - before;
    }
  }
  decltype(owners) now;
  for (const Leftover& leftover : leftovers) {
    const std::tuple key(leftover.object.record, leftover.object.generation,
                         leftover.made);
    auto known = owners.extract(key);
    Owners& each = known ? now.insert(std::move(known)).position->second
                         : (now[key] = {{}, newest, {}});
    const std::uint64_t before = std::exchange(each.leftover, leftover).count;
    if (leftover.count < before) {
      TakeFromShares(each, before - leftover.count);
    } else if (leftover.count > before && newest != 0) {
      each.shares[newest] += leftover.count - before;
    }
  }
  owners = std::move(now);
}

template <class Use>
auto WhenSettled(Use use) {
  const std::vector<Leftover> leftovers = Leftovers();
  const platform::Guard guard(locks::sites);
  const std::vector<report::FindingGroup> groups = report::Groups();
  AllScopes().Settle(leftovers, groups);
  return use(AllScopes(), groups);
}

}  // namespace

ScopeId BeginScope() {
  return WhenSettled([](Scopes& scopes, const auto& /*groups*/) {
    return scopes.open.try_emplace(++scopes.last).first->first;
  });
}

bool ScopeHasReferences(ScopeId scope) {
  return WhenSettled([&](const Scopes& scopes, const auto& /*groups*/) {
    return std::ranges::any_of(scopes.owners, [&](const auto& entry) {
      return entry.second.shares.contains(scope);
    });
  });
}

std::optional<std::vector<ScopeFinding>> EndScope(ScopeId scope) {
  std::vector<ScopeFinding> findings;
  std::vector<Leftover> left;
  const bool was_open = WhenSettled([&](Scopes& scopes, const auto& groups) {
    const auto ended = scopes.open.extract(scope);
    if (!ended) return false;
    for (const auto& [index, count] : ended.mapped()) {
      if (index >= groups.size()) continue;  // A forked child forgets them.
      std::string message = report::WithStacks(groups[index]);
      if (count > 1 && groups[index].repeated) {
        absl::StrAppendFormat(&message, "\n  That happened %d times.", count);
      }
      findings.push_back({groups[index].kind, std::move(message)});
    }
    for (auto& [key, owners] : scopes.owners) {
      const auto share = owners.shares.extract(scope);
      if (!share) continue;
      left.push_back(owners.leftover);
      left.back().count = share.mapped();
      left.back().only_retained = owners.maker != scope;
    }
    return true;
  });
  if (!was_open) return std::nullopt;
  ForEachLeak(left, "scope", "counted at its end",
              [&](const report::Finding& leak) {
                if (auto message = report::Describe(leak)) {
                  findings.push_back({leak.kind, std::move(*message)});
                }
              });
  return findings;
}

}  // namespace clguard::objects
