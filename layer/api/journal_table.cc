#include "layer/api/journal_table.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "layer/api/callback_rules.h"
#include "layer/api/dispatch.h"
#include "layer/api/journal_calls.h"

namespace clguard::api {
namespace {

constinit objects::Dispatch journaling{};
constinit std::atomic<const cl_icd_dispatch*> past_journal = nullptr;

// A lookup by name may answer with a function of the tables behind this one.
void* WithJournal(std::string_view name, void* function) {
  static constexpr std::array<std::string_view, kSlotCount> kNames = {
#define CLGUARD_SLOT(member, ...) #member,
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
  };
  const auto slot = std::ranges::find(kNames, name) - kNames.begin();
  if (slot == std::ssize(kNames)) return function;
  const auto in = [&](const cl_icd_dispatch* table) {
    return reinterpret_cast<void* const*>(table)[slot];
  };
  return function == in(&OwnTable()) || function == in(past_journal)
             ? in(&journaling)
             : function;
}

template <class S, Name kName, class Rule, class R, class... A>
struct JournalSlot {
  static auto Next() {
    return S::In(*past_journal.load(std::memory_order_acquire));
  }

  [[gnu::noinline]] static R CL_API_CALL Written(A... args) {
    if constexpr (std::is_same_v<Rule, LookUp>) {
      void* const found =
          journal::Journaled<Rule, R>(kName.text, Next(), args...);
      return found != nullptr ? WithJournal(At<-1>(args...), found) : nullptr;
    } else {
      return journal::Journaled<Rule, R>(kName.text, Next(), args...);
    }
  }

  // For a journal that may begin later. Until then it is only a jump.
  static R CL_API_CALL Enter(A... args) {
    return (journal::IsWanted() ? Written : Next())(args...);
  }
};

template <class S, Name kName, class Rule, class R, class... A>
void InstallJournal(R(CL_API_CALL*& slot)(A...)) {
  using Calls = JournalSlot<S, kName, Rule, R, A...>;
  slot = Calls::Next() == nullptr ? nullptr
         : journal::IsWanted()    ? Calls::Written
                                  : Calls::Enter;
}

// A slot of another OS.
template <class S, Name kName, class Rule>
void InstallJournal(void*& /*slot*/) {}

void BuildJournalTable() {
#define CLGUARD_SLOT(name, ...) \
  InstallJournal<slots::name, #name, __VA_ARGS__>(slots::name::In(journaling));
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
}

}  // namespace
}  // namespace clguard::api

const cl_icd_dispatch* clguard::journal::TableBefore(
    const cl_icd_dispatch& next) {
  api::past_journal = &next;
  api::BuildJournalTable();
  return &api::journaling;
}
