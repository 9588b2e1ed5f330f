#include "layer/api/journal_table.h"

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
#define CLGUARD_SLOT(member, ...)                                        \
  if (name == #member &&                                                 \
      (function == OwnEntry(name) ||                                     \
       function ==                                                       \
           reinterpret_cast<void*>(slots::member::In(*past_journal)))) { \
    return reinterpret_cast<void*>(slots::member::In(journaling));       \
  }
#include "layer/api/entry_points.def"
#undef CLGUARD_SLOT
  return function;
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

  // Apart, so that it is only a jump while the journal is off.
  static R CL_API_CALL Enter(A... args) {
    return (journal::IsWanted() ? Written : Next())(args...);
  }
};

template <class S, Name kName, class Rule, class R, class... A>
void InstallJournal(R(CL_API_CALL*& slot)(A...)) {
  using Calls = JournalSlot<S, kName, Rule, R, A...>;
  slot = Calls::Next() != nullptr ? Calls::Enter : nullptr;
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
