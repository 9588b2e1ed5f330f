// Scopes: who answers for a finding, or for a reference that is left. Each
// belongs to the newest scope that was open when it came about. The call path
// knows nothing of this: the records are compared at each begin and end.

#ifndef CLGUARD_LAYER_OBJECTS_SCOPES_H_
#define CLGUARD_LAYER_OBJECTS_SCOPES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "layer/report/finding.h"

namespace clguard::objects {

using ScopeId = std::int64_t;  // Positive, and greater for a newer one.

struct ScopeFinding {
  report::FindingKind kind;
  std::string message;
};

// All of these throw std::bad_alloc.
ScopeId BeginScope();
bool ScopeHasReferences(ScopeId scope);
// Nothing if it is not open.
std::optional<std::vector<ScopeFinding>> EndScope(ScopeId scope);

}  // namespace clguard::objects

#endif  // CLGUARD_LAYER_OBJECTS_SCOPES_H_
