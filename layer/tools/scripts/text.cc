// Reads and writes a script's text.

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <unordered_map>

#include "layer/tools/scripts/script.h"

namespace clguard::scripts {
namespace {

using Mask = std::uint32_t;

template <class... Enum>
constexpr Mask MaskOf(Enum... members) {
  return (Mask{0} | ... | (Mask{1} << static_cast<int>(members)));
}

struct KindSyntax {
  std::string_view noun;
  std::string_view prefix;  // Of the names that Format gives.
};

constexpr KindSyntax kKindSyntax[] = {
    {"a device", "d"},       {"a context", "c"}, {"a queue", "q"},
    {"a buffer", "b"},       {"an image", "i"},  {"a pipe", "pi"},
    {"a sampler", "s"},      {"SVM", "svm"},     {"a program", "p"},
    {"a kernel", "k"},       {"an event", "e"},  {"a command buffer", "cb"},
    {"an exit handler", "h"}};

struct OptionSyntax {
  std::string_view name;
  std::uint64_t most;  // 1 for a switch.
};

constexpr OptionSyntax kOptionSyntax[kOptionCount] = {{"size", kMostBytes},
                                                      {"offset", kMostBytes},
                                                      {"rows", kMostSide},
                                                      {"pitch", kMostBytes},
                                                      {"to", kMostBytes},
                                                      {"to-pitch", kMostBytes},
                                                      {"x", kMostSide},
                                                      {"y", kMostSide},
                                                      {"width", kMostSide},
                                                      {"height", kMostSide},
                                                      {"units", 65'536},
                                                      {"index", kArguments - 1},
                                                      {"flags", 0xFFFF},
                                                      {"value", 0x7FFFFFFF},
                                                      {"us", kMostMicroseconds},
                                                      {"state", 2},
                                                      {"blocking", 1},
                                                      {"notify", 1},
                                                      {"error", 1},
                                                      {"free", 1}};

struct VerbSyntax {
  std::string_view name;
  // The kinds that each operand may have. In a list, all are like the first.
  std::array<Mask, 3> operands;
  std::size_t fewest;
  std::size_t most;
  Mask options = 0;
  Kind makes = Kind::kEvent;
};

constexpr auto kVerbSyntax = [] {
  using enum Option;
  constexpr Mask kDevice = MaskOf(Kind::kDevice);
  constexpr Mask kContext = MaskOf(Kind::kContext);
  constexpr Mask kQueue = MaskOf(Kind::kQueue);
  constexpr Mask kBuffer = MaskOf(Kind::kBuffer);
  constexpr Mask kProgram = MaskOf(Kind::kProgram);
  constexpr Mask kKernel = MaskOf(Kind::kKernel);
  constexpr Mask kEvent = MaskOf(Kind::kEvent);
  constexpr Mask kRecording = MaskOf(Kind::kCommandBuffer);
  constexpr Mask kLinear = MaskOf(Kind::kBuffer, Kind::kSvm);
  constexpr Mask kData = kLinear | MaskOf(Kind::kImage);
  constexpr Mask kWatched =
      MaskOf(Kind::kContext, Kind::kBuffer, Kind::kImage, Kind::kPipe);
  constexpr Mask kCounted = kWatched | kDevice | kQueue | kProgram | kKernel |
                            kEvent | kRecording | MaskOf(Kind::kSampler);
  constexpr Mask kStorage = MaskOf(kSize, kFlags);
  constexpr Mask kShape = MaskOf(kWidth, kHeight, kFlags);
  constexpr Mask kRange = MaskOf(kSize, kOffset);
  constexpr Mask kRectangle = kRange | MaskOf(kRows, kPitch);
  constexpr Mask kTransfer =
      kRectangle | MaskOf(kX, kY, kWidth, kHeight, kBlocking);
  return std::to_array<VerbSyntax>({
      {"sub-device", {kDevice}, 0, 1, MaskOf(kUnits), Kind::kDevice},
      {"context", {kDevice}, 0, kMostListed, 0, Kind::kContext},
      {"queue", {kContext, kDevice}, 1, 2, MaskOf(kFlags), Kind::kQueue},
      {"buffer", {kContext}, 1, 1, kStorage, Kind::kBuffer},
      {"sub-buffer", {kBuffer}, 1, 1, kRange, Kind::kBuffer},
      {"image", {kContext | kBuffer}, 1, 1, kShape, Kind::kImage},
      {"pipe", {kContext}, 1, 1, 0, Kind::kPipe},
      {"sampler", {kContext}, 1, 1, 0, Kind::kSampler},
      {"svm", {kContext}, 1, 1, MaskOf(kSize), Kind::kSvm},
      {"program", {kContext}, 1, 1, 0, Kind::kProgram},
      {"kernel", {kProgram | kKernel}, 1, 1, 0, Kind::kKernel},
      {"user-event", {kContext}, 1, 1, 0, Kind::kEvent},
      {"command-buffer", {kQueue}, 1, 1, 0, Kind::kCommandBuffer},
      {"atexit", {}, 0, 0, 0, Kind::kHandler},
      {"launch", {kQueue, kKernel}, 2, 2, MaskOf(kValue, kMicroseconds)},
      {"write", {kQueue, kData}, 2, 2, kTransfer | MaskOf(kValue)},
      {"read", {kQueue, kData}, 2, 2, kTransfer},
      {"fill", {kQueue, kLinear}, 2, 2, kRange | MaskOf(kValue)},
      {"copy",
       {kQueue, kBuffer, kBuffer},
       3,
       3,
       kRectangle | MaskOf(kTo, kToPitch)},
      {"map", {kQueue, kBuffer}, 2, 2, kRange | MaskOf(kFlags, kBlocking)},
      {"unmap", {kQueue, kBuffer}, 2, 2, MaskOf(kOffset, kValue)},
      {"run", {kQueue, kRecording}, 2, 2},
      {"marker", {kQueue}, 1, 1},
      {"barrier", {kQueue}, 1, 1},
      {"retain", {kCounted}, 1, 1},
      {"release", {kCounted | kLinear}, 1, 1},
      {"query", {kCounted}, 1, 1},
      {"build", {kProgram}, 1, 1, MaskOf(kNotify)},
      {"arg", {kKernel, kLinear}, 1, 2, MaskOf(kIndex)},
      {"record", {kRecording, kKernel}, 2, 2, MaskOf(kValue, kMicroseconds)},
      {"finalize", {kRecording}, 1, 1},
      {"set", {kEvent}, 1, 1, MaskOf(kError)},
      {"status", {kEvent}, 1, 1},
      {"callback", {kEvent}, 1, 1, MaskOf(kState)},
      {"destructor", {kWatched}, 1, 1, MaskOf(kFree)},
      {"flush", {kQueue}, 1, 1},
      {"finish", {kQueue}, 1, 1},
      {"wait", {kEvent}, 1, kMostListed},
      {"poll", {kEvent}, 1, 1},
      {"await", {kWatched | kEvent | kProgram}, 1, 1},
      {"sleep", {}, 0, 0, MaskOf(kMicroseconds)},
      {"skip", {}, 0, 0},
      {"exit", {}, 0, 0},
      {"handler", {MaskOf(Kind::kHandler)}, 0, 1},
  });
}();
static_assert(kVerbSyntax.size() == static_cast<int>(Verb::kHandler) + 1);

const VerbSyntax& SyntaxOf(Verb verb) {
  return kVerbSyntax[static_cast<std::size_t>(verb)];
}

constexpr std::string_view kRootName = "device";
constexpr std::string_view kBlanks = " \t";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";  // From a web page.
constexpr std::size_t kMostLineBytes = 4096;
constexpr std::uint32_t kMostRepeats = 1'000'000;

template <class... Text>
[[noreturn]] void Refuse(const Text&... parts) {
  std::string message;
  (message.append(parts), ...);
  throw std::runtime_error(message);
}

// Safe to show on a terminal.
std::string Quoted(std::string_view word) {
  std::string text(word.substr(0, 64));
  std::ranges::replace_if(
      text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return '"' + text + '"';
}

std::string Nouns(Mask kinds) {
  std::string text;
  for (std::size_t i = 0; i < std::size(kKindSyntax); ++i) {
    if ((kinds & MaskOf(i)) == 0) continue;
    text.append(text.empty() ? "" : " or ").append(kKindSyntax[i].noun);
  }
  return text;
}

std::vector<std::string_view> Split(std::string_view text,
                                    std::string_view separators) {
  std::vector<std::string_view> words;
  for (std::size_t at = 0;
       (at = text.find_first_not_of(separators, at)) != text.npos;) {
    words.push_back(text.substr(at, text.find_first_of(separators, at) - at));
    at += words.back().size();
  }
  return words;
}

std::uint64_t Number(std::string_view text, std::string_view what,
                     std::uint64_t most) {
  const bool is_hex = text.starts_with("0x");
  const char* const end = text.data() + text.size();
  std::uint64_t number = 0;
  const auto [stop, error] = std::from_chars(text.data() + (is_hex ? 2 : 0),
                                             end, number, is_hex ? 16 : 10);
  if (error != std::errc() || stop != end || number > most) {
    Refuse(what, " must be a whole number from 0 to ", std::to_string(most),
           ", not ", Quoted(text));
  }
  return number;
}

bool IsName(std::string_view word) {
  return !word.empty() && word.size() <= 64 &&
         std::ranges::all_of(word, [](char c) {
           return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
                  (c >= '0' && c <= '9') || c == '_' || c == '-';
         });
}

class Parser {
 public:
  // The text must outlive the parser.
  void AddLine(std::string_view text, std::uint32_t line) {
    text = text.substr(0, text.find('#'));
    std::vector<std::string_view> words = Split(text, kBlanks);
    if (words.empty()) return;
    if (text.find_last_not_of(kBlanks) - text.find_first_not_of(kBlanks) >=
        kMostLineBytes) {
      Refuse("it is longer than ", std::to_string(kMostLineBytes), " bytes");
    }
    if (!has_header_) return ReadHeader(words);
    if (words[0] == "repeat") return ReadRepeat(words);
    if (script_.steps.size() == kMostSteps) {
      Refuse("a script may have ", std::to_string(kMostSteps), " steps");
    }
    Step step;
    step.line = line;
    if (words[0].starts_with('@')) {
      step.thread = static_cast<std::uint32_t>(
          Number(words[0].substr(1), "the thread", kMostThreads - 1));
      words.erase(words.begin());
    }
    if (!words.empty() && words.back() == "&") {
      step.overlaps = true;
      words.pop_back();
    }
    ReadCall(words, step);
    CheckOptions(step);
    CheckPlace(step);
    script_.steps.push_back(std::move(step));
  }

  Script Finish() {
    if (!has_header_) Refuse("it is empty; a script starts with ", kHeader);
    return std::move(script_);
  }

 private:
  void ReadHeader(const std::vector<std::string_view>& words) {
    const std::vector<std::string_view> header = Split(kHeader, kBlanks);
    if (words[0] != header[0] || words.size() != header.size()) {
      Refuse("a script starts with \"", kHeader, "\", not ", Quoted(words[0]));
    }
    if (words != header && words[1] != "1") {
      Refuse("it has version ", Quoted(words[1]),
             ", and this clguard reads versions 1 to ", header[1]);
    }
    has_header_ = true;
  }

  void ReadRepeat(const std::vector<std::string_view>& words) {
    if (!script_.steps.empty() || script_.repeat != 0 || words.size() != 2) {
      Refuse("repeat takes one number, and comes once, before any step");
    }
    script_.repeat =
        static_cast<std::uint32_t>(Number(words[1], "repeat", kMostRepeats));
  }

  void ReadCall(const std::vector<std::string_view>& words, Step& step) {
    if (words.empty()) Refuse("the verb is missing");
    const auto* syntax =
        std::ranges::find(kVerbSyntax, words[0], &VerbSyntax::name);
    if (syntax == kVerbSyntax.end()) Refuse(Quoted(words[0]), " is no verb");
    step.verb = static_cast<Verb>(syntax - kVerbSyntax.begin());

    auto word = words.begin() + 1;
    std::optional<std::string_view> made;
    if (IsCreation(step.verb) || step.verb == Verb::kSkip) {
      if (word == words.end() || !IsName(*word)) {
        Refuse(syntax->name, " needs a name first, of up to 64 letters, ",
               "digits, _ and -");
      }
      if (step.verb == Verb::kSkip) {
        step.skipped = *word++;
      } else {
        made = *word++;
      }
    }
    std::vector<std::string_view> keys;
    for (; word != words.end(); ++word) {
      const std::size_t equals = word->find('=');
      const std::string_view key = word->substr(0, equals);
      // An object may have the name of an option.
      const bool fills_gap =
          step.operands.size() < syntax->fewest && objects_.contains(key);
      if (equals == word->npos &&
          (fills_gap || OptionNamed(key, *syntax) == nullptr)) {
        AddOperand(*word, *syntax, step);
        continue;
      }
      if (std::ranges::count(keys, key) != 0) {
        Refuse(Quoted(key), " is given twice");
      }
      keys.push_back(key);
      const std::string_view value =
          equals == word->npos ? "" : word->substr(equals + 1);
      if (key == "event" && IsCommand(step.verb)) {
        made = value;
      } else {
        AddOption(key, value, *syntax, step);
      }
    }
    if (step.operands.size() < syntax->fewest) {
      Refuse(syntax->name, " needs ",
             Nouns(syntax->operands[step.operands.size()]));
    }
    if (made) step.made = Define(*made, syntax->makes);
  }

  static const OptionSyntax* OptionNamed(std::string_view name,
                                         const VerbSyntax& verb) {
    const auto* option =
        std::ranges::find(kOptionSyntax, name, &OptionSyntax::name);
    return (verb.options & MaskOf(option - kOptionSyntax)) != 0 ? option
                                                                : nullptr;
  }

  void AddOperand(std::string_view name, const VerbSyntax& syntax, Step& step) {
    const std::size_t index = step.operands.size();
    if (index == syntax.most) {
      Refuse(Quoted(name), " is one word too many for ", syntax.name);
    }
    step.operands.push_back(
        Find(name, syntax.operands[syntax.most == kMostListed ? 0 : index]));
  }

  void AddOption(std::string_view key, std::string_view value,
                 const VerbSyntax& syntax, Step& step) {
    if (key == "after" && IsCommand(step.verb)) {
      for (const std::string_view name : Split(value, ",")) {
        step.after.push_back(Find(name, MaskOf(Kind::kEvent)));
      }
      if (step.after.empty() || step.after.size() > kMostListed) {
        Refuse("after takes 1 to ", std::to_string(kMostListed), " events");
      }
    } else if (key == "release" && step.verb == Verb::kCallback) {
      step.released = Find(value, SyntaxOf(Verb::kRetain).operands[0]);
    } else if (const OptionSyntax* option = OptionNamed(key, syntax)) {
      step[static_cast<Option>(option - kOptionSyntax)] =
          option->most == 1 && value.empty() ? 1
                                             : Number(value, key, option->most);
    } else {
      Refuse(syntax.name, " has no option ", Quoted(key));
    }
  }

  Object Find(std::string_view name, Mask kinds) const {
    const auto found = objects_.find(name);
    if (found == objects_.end()) {
      Refuse("no earlier line makes ", Quoted(name));
    }
    if ((kinds & MaskOf(found->second.kind)) == 0) {
      Refuse(Quoted(name), " is ", Nouns(MaskOf(found->second.kind)), ", not ",
             Nouns(kinds));
    }
    return found->second;
  }

  Object Define(std::string_view name, Kind kind) {
    if (!IsName(name)) Refuse(Quoted(name), " is no name");
    const Object object{static_cast<std::uint32_t>(objects_.size()), kind};
    if (!objects_.emplace(name, object).second) {
      Refuse("the name ", Quoted(name), " is taken");
    }
    return object;
  }

  void CheckOptions(const Step& step) {
    using enum Option;
    const auto refuse = [&](Mask options) {
      for (std::size_t i = 0; i < kOptionCount; ++i) {
        if ((options & MaskOf(i)) == 0 || step.options[i] == 0) continue;
        Refuse(kOptionSyntax[i].name, " is not for ",
               Nouns(MaskOf(step.operands.back().kind)));
      }
    };
    if (step.verb == Verb::kRead || step.verb == Verb::kWrite) {
      const Kind kind = step.operands.back().kind;
      refuse(kind == Kind::kImage ? MaskOf(kOffset)
                                  : MaskOf(kX, kY, kWidth, kHeight));
      if (kind != Kind::kBuffer) refuse(MaskOf(kRows, kPitch));
    }
    if (step[kRows] == 0 ? step[kPitch] + step[kToPitch] != 0
                         : step[kSize] == 0) {
      Refuse("a rectangle needs both size and rows");
    }
    if (step.verb == Verb::kRecord &&
        ++recorded_[step.operands[0].id] > kMostRecorded) {
      Refuse("a command buffer may have ", std::to_string(kMostRecorded),
             " launches");
    }
  }

  void CheckPlace(const Step& step) {
    const Verb verb = step.verb;
    const std::string_view name = SyntaxOf(verb).name;
    const bool is_of_exit =
        verb == Verb::kAtExit || verb == Verb::kExit || verb == Verb::kHandler;
    if (script_.repeat != 0 && (is_of_exit || verb == Verb::kDestructor)) {
      Refuse("a script that is repeated cannot have ", name);
    }
    if (!is_of_exit) return;
    if (step.overlaps) Refuse(name, " cannot end in &");
    if (verb != Verb::kHandler) {
      if (exiting_thread_) Refuse(name, " cannot come after exit");
      if (verb == Verb::kExit) exiting_thread_ = step.thread;
      return;
    }
    if (exiting_thread_ != step.thread) {
      Refuse("handler must come after exit, on the same thread");
    }
    const std::uint32_t id = step.operands.empty() ? 0 : step.operands[0].id;
    if (id >= last_handler_) {
      Refuse("handlers run newest first, and the one with no name last");
    }
    last_handler_ = id;
  }

  Script script_;
  bool has_header_ = false;
  std::unordered_map<std::string_view, Object> objects_ = {
      {kRootName, kRootDevice}};
  std::unordered_map<std::uint32_t, std::size_t> recorded_;
  std::optional<std::uint32_t> exiting_thread_;
  std::uint32_t last_handler_ = UINT32_MAX;
};

std::string ReadAll(const std::string& path) {
  std::FILE* const file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) Refuse(std::strerror(errno));
  std::string text;
  std::array<char, 4096> block;
  for (std::size_t size = 1;
       size != 0 && text.size() <= kMostScriptMib << 20;) {
    size = std::fread(block.data(), 1, block.size(), file);
    text.append(block.data(), size);
  }
  const int error = std::ferror(file) != 0 ? errno : 0;
  std::fclose(file);
  if (error != 0) Refuse(std::strerror(error));
  if (text.size() > kMostScriptMib << 20) {
    Refuse("it is larger than ", std::to_string(kMostScriptMib), " MiB");
  }
  return text;
}

}  // namespace

Script Parse(std::string_view original) {
  std::string spaced(original);
  for (std::size_t at = 0;
       (at = spaced.find(kNoBreakSpace, at)) != spaced.npos;) {
    spaced.replace(at, kNoBreakSpace.size(), kNoBreakSpace.size(), ' ');
  }
  std::string_view text = spaced;
  if (text.find('\0') != text.npos) Refuse("it is not text in UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Parser parser;
  for (std::uint32_t line = 1; !text.empty(); ++line) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    try {
      parser.AddLine(text.substr(0, end), line);
    } catch (const std::runtime_error& error) {
      Refuse("line ", std::to_string(line), ": ", error.what());
    }
    text.remove_prefix(end);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  }
  return parser.Finish();
}

Script Load(const std::string& path) {
  try {
    return Parse(ReadAll(path));
  } catch (const std::runtime_error& error) {
    Refuse(path, ": ", error.what());
  }
}

bool MentionsHeader(const std::string& path) {
  try {
    return ReadAll(path).find(Split(kHeader, kBlanks)[0]) != std::string::npos;
  } catch (const std::runtime_error&) {
    return false;
  }
}

std::string NameOf(Object object) {
  if (object == kRootDevice) return std::string(kRootName);
  return std::string(kKindSyntax[static_cast<int>(object.kind)].prefix) +
         std::to_string(object.id);
}

std::string Format(const Step& step) {
  std::string text;
  if (step.thread != 0) text = '@' + std::to_string(step.thread) + ' ';
  text += SyntaxOf(step.verb).name;
  if (step.made && IsCreation(step.verb)) text += ' ' + NameOf(*step.made);
  if (step.verb == Verb::kSkip) text += ' ' + step.skipped;
  for (const Object operand : step.operands) text += ' ' + NameOf(operand);
  for (std::size_t i = 0; i < kOptionCount; ++i) {
    const auto number = static_cast<unsigned long long>(step.options[i]);
    if (number == 0) continue;
    text.append(" ").append(kOptionSyntax[i].name);
    if (kOptionSyntax[i].most == 1) continue;
    std::array<char, 24> digits;
    std::snprintf(
        digits.data(), digits.size(),
        static_cast<Option>(i) == Option::kFlags ? "=0x%llx" : "=%llu", number);
    text += digits.data();
  }
  for (const Object& event : step.after) {
    text += (&event == step.after.data() ? " after=" : ",") + NameOf(event);
  }
  if (step.made && IsCommand(step.verb)) text += " event=" + NameOf(*step.made);
  if (step.released) text += " release=" + NameOf(*step.released);
  return step.overlaps ? text + " &" : text;
}

std::string Format(const Script& script, std::string_view comment) {
  std::string text = std::string(kHeader) + '\n';
  for (const std::string_view line : Split(comment, "\r\n")) {
    text.append("# ").append(line).push_back('\n');
  }
  if (script.repeat != 0) {
    text += "repeat " + std::to_string(script.repeat) + '\n';
  }
  for (const Step& step : script.steps) text += Format(step) + '\n';
  return text;
}

}  // namespace clguard::scripts
