// Turns one script into C.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_C_PROGRAM_WRITER_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_C_PROGRAM_WRITER_H_

#include <map>
#include <set>
#include <string>

#include "layer/tools/scripts/model.h"
#include "layer/tools/scripts/protocol.h"

namespace clguard::scripts::c_program {

class Writer {
 public:
  Writer(const Script& script, std::uint32_t speed);
  std::string Program(std::string_view comment);

 private:
  // writer.cc: the program's outline, with its threads and exit handlers.
  std::string Constants(const std::string& code) const;
  void AddStep(StepIndex index);
  void Add(const std::string& statement);
  void Check(const std::string& call);
  void Exit(const Step& step, StepIndex index);
  std::string Functions();
  std::string Main() const;

  // statements.cc: each step's calls and checks.
  void Translate(const Step& step, const Note& note, StepIndex index);
  std::string Data(StepIndex index, std::uint64_t bytes, std::uint32_t value);
  std::string Arrival(StepIndex read) const;
  void Create(const Step& step, const Note& note, Object made, StepIndex index);
  void PrepareKernel(const Step& step, const Note& note);
  void Enqueue(const Step& step, const Note& note, StepIndex index);
  std::string Callback(const Step& step, const Note& note, StepIndex index);
  void Call(const Step& step, const Note& note, StepIndex index);

  const Script& script_;
  const Model model_;
  const std::uint32_t speed_;
  std::uint64_t patience_ = kDefaultPatience;
  bool has_threads_ = false;

  std::string globals_;
  std::string callbacks_;
  std::map<std::uint32_t, std::string> threads_;  // The bodies of functions.
  std::map<std::string, std::string> handlers_;
  std::map<std::uint32_t, StepIndex> last_steps_;  // By thread.
  std::set<std::uint32_t> watched_;                // Objects with callbacks.
  std::multimap<StepIndex, std::string> let_go_;   // From when each may die.
  std::optional<std::uint32_t> exiting_thread_;
  std::string handler_;  // The one that exit has reached.

  std::string* body_ = nullptr;  // Where the current step goes.
  bool may_fail_ = false;
};

}  // namespace clguard::scripts::c_program

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_C_PROGRAM_WRITER_H_
