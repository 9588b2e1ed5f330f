#include "layer/objects/lookup.h"

namespace clguard::objects {
namespace {

constinit std::array<std::atomic<bool>, kKinds.size()> unseen_makers{};

}  // namespace

void NoteUnseenMaker(Kind kind) {
  unseen_makers[static_cast<std::size_t>(kind)] = true;
}

bool MayBeMadeUnseen(Kind kind) {
  return unseen_makers[static_cast<std::size_t>(kind)];
}

}  // namespace clguard::objects
