// Lets one thread at a time start the layer.
//
// Starting calls drivers and the OS loader, whose locks the next thread may
// hold, as it does in a library's constructor. A mutex would then deadlock, and
// a forked child would inherit it locked. So a thread waits only so long for
// its turn, and its call then goes to the driver as it would with no layer.

#ifndef CLGUARD_LAYER_ENTRY_START_TURN_H_
#define CLGUARD_LAYER_ENTRY_START_TURN_H_

namespace clguard::entry {

class StartTurn {
 public:
  StartTurn();
  ~StartTurn();
  StartTurn(const StartTurn&) = delete;
  StartTurn& operator=(const StartTurn&) = delete;

  // False if the turn did not come, or this thread is already starting.
  explicit operator bool() const { return taken_; }

 private:
  bool taken_ = false;
};

// Some of the program's calls pass the layer by, and may make objects.
void ExpectUnseenObjects();

}  // namespace clguard::entry

#endif  // CLGUARD_LAYER_ENTRY_START_TURN_H_
