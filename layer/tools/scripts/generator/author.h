// Writes one random script. Each source of this folder has one part of it.

#ifndef CLGUARD_LAYER_TOOLS_SCRIPTS_GENERATOR_AUTHOR_H_
#define CLGUARD_LAYER_TOOLS_SCRIPTS_GENERATOR_AUTHOR_H_

#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "layer/tools/scripts/generator.h"
#include "layer/tools/scripts/generator/random.h"
#include "layer/tools/scripts/model.h"

namespace clguard::scripts {

// Each script has only some features. Those then meet more often, and a driver
// that lacks or breaks one is still tested by the other scripts.
struct Features {
  Features(Random& random, Manner manner, bool is_repeated);

  bool sub_devices, images, pipes, svm, maps, regions, callbacks, gates;
  bool kernels = false;
  bool clones = false;
  bool command_buffers = false;
  bool destructors = false;
  bool context_destructors = false;
  bool host_arrays = false;
  bool early_callbacks = false;
  bool statuses = false;
  bool flushes_gated = false;
  bool out_of_order = false;
  bool long_lists = false;
  std::uint32_t threads = 1;

  // The liberties of a bold script.
  bool abrupt_exit = false;
  bool failed_events = false;
  bool early_releases = false;
  bool uses_of_kept = false;
};

class Author {
 public:
  Author(std::uint64_t seed, Manner manner, bool is_repeated);
  Script Write();

 private:
  using State = Model::State;
  using Kinds = std::initializer_list<Kind>;
  using Options = std::initializer_list<std::pair<Option, std::uint64_t>>;

  static constexpr std::uint64_t kHalfBuffer = 4096;  // Aligned on any device.

  // draft.cc: choosing objects, and adding steps.
  const State& StateOf(Object it) const { return model_.states()[it.id]; }
  Object Next(Kind kind) const;
  std::vector<Object> Shuffled(const std::function<bool(const State&)>& wanted);
  // One that the program holds, in the context of `beside` if that is given.
  std::optional<Object> Pick(Kinds kinds, std::optional<Object> beside = {});
  static Step With(Step step, Options options);
  // Adds the step unless the model objects.
  bool Try(Step step);
  bool Try(Verb verb, std::optional<Object> operand);
  void Force(const Step& step);
  std::optional<Object> Make(Verb verb, Kind kind, std::vector<Object> operands,
                             Options options = {});
  // Adds a command, and returns its event.
  std::optional<Object> Tracked(Step command);

  // moves.cc: single steps, with no plan.
  void Act();
  void NewContext();
  void NewQueue(Object context);
  void NewBuffer(Object context);
  void NewKernel(Object context);
  void Create();
  void SetArguments(Object kernel, std::optional<Object> out);
  std::uint64_t Value() { return 1 + random_.Below(999); }
  void Narrow(Step& transfer);
  Step Work(Object queue);
  void Submit(const Step& command);
  void Enqueue();
  bool IsNeeded(Object object) const;
  void Release(std::optional<Object> chosen);
  void Watch();
  std::vector<Object> Watched();
  void SetUserEvents(std::size_t most);
  void Unmap();
  void Synchronise();
  void Misuse();
  void JoinThreads();

  // motifs.cc: several steps that chance would seldom put together.
  void PlayMotif();
  Step Producer(Object queue, Object memory);
  void LearnOfEnd(Object queue, std::optional<Object> event);
  void Gates(Object queue);
  void LongList(Object queue);
  void HostArray(Object queue);
  void CommandBuffer(Object queue);
  void ShortLivedSvm(Object queue);
  void Views(Object queue);
  void WriteThroughMaps(Object queue);
  void RoundTrip(Object queue);
  void Abandon(Object queue);

  // generator.cc: the script's outline, and its ends.
  void ReleaseSome(std::uint32_t percent);
  void Drain();
  void WindDown();
  void ExitAbruptly();

  Random random_;
  const Manner manner_;
  const Features has_;
  Model model_;
  Model trial_;  // Kept for its memory.
  Script script_;
  std::vector<Step> unmaps_;
  std::vector<Object> last_events_;  // Of queues that were released when busy.
  std::vector<Object> handlers_;
  int builds_ = 0;
  bool is_ending_ = false;
  bool has_exited_ = false;
};

}  // namespace clguard::scripts

#endif  // CLGUARD_LAYER_TOOLS_SCRIPTS_GENERATOR_AUTHOR_H_
