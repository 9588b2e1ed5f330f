#include "layer/checks/kernel_source.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "layer/checks/kernel_tokens.h"

namespace clguard::checks {
namespace {

// Whether these words are known to name an integer type of 32 bits or more.
bool IsWideInteger(Tokens type) {
  return !type.empty() && std::ranges::all_of(type, [](Token word) {
    return IsAny(word, {"int", "uint", "long", "ulong", "size_t", "unsigned",
                        "signed", "const", "private", "__private"});
  });
}

// As opposed to a store or an exchange, which may be the first write.
bool IsAtomicUpdate(Token function) {
  return function.starts_with("atom") &&
         IsAny(function.substr(function.rfind('_') + 1),
               {"add", "sub", "inc", "dec", "min", "max", "and", "or", "xor"});
}

// Walks a body, as far as every launch is sure to get.
class Walker {
 public:
  // `counts` names the parameters that are integers.
  Walker(std::vector<Usage>& usages, std::set<Token> counts, Tokens body,
         const Macros& macros)
      : usages_(usages),
        counts_(std::move(counts)),
        body_(body),
        macros_(macros) {
    for (std::size_t i = 0; i < usages.size(); ++i) index_[usages[i].name] = i;
    for (std::size_t i = 0; i < body.size(); ++i) {
      const Token before = i > 0 ? body[i - 1] : ";";
      const auto [left, right] = Around(body, i, i + 1);
      if (!IsAny(before, {".", "->"})) firsts_.emplace(body[i], &body[i]);
      if ((IsWord(before) && !IsAny(before, {"else", "return", "do"})) ||
          (Assigns(right) && !(before == "*" && IsStart(body, i - 1))) ||
          (IsAny(left, {"++", "--", "&"}) && right != "[")) {
        ++changes_[body[i]];
      }
      if (before == ")" && i >= 2 && body[i - 2] == "*") NoteCast(i);
    }
  }

  void Walk() {
    Reach reach;
    // The preprocessor may leave out any part.
    if (std::ranges::any_of(body_, IsDirective)) return;
    const auto is_acting = [&](Token each) {
      return macros_.acting.contains(each);
    };
    Block({body_.begin(), std::ranges::find_if(body_, is_acting)}, reach);
    const bool has_macro = std::ranges::any_of(
        body_, [&](Token each) { return macros_.all.contains(each); });
    for (Usage& usage : usages_) {
      usage.only_by_global_id =
          usage.by_global_id &&
          !(has_macro && macros_.users.contains(usage.name));
    }
    for (std::size_t at = 0; at < body_.size(); ++at) NoteStraying(at);
  }

 private:
  struct Reach {
    bool is_sure = true;
    bool is_each_item = true;  // As opposed to some, in a loop.
    bool is_bounded = false;
    std::optional<std::size_t> bound;
    std::vector<std::size_t> if_positive;
    int depth = 0;
  };

  // Of any mention but that of a work-item's own element.
  void NoteStraying(std::size_t at) {
    const auto found = index_.find(body_[at]);
    Tokens rest = body_.subspan(at + 1);
    if (found != index_.end() && usages_[found->second].only_by_global_id &&
        ((at > 0 && body_[at - 1] == "&") || !Accept(rest, "[") ||
         IdIn(TakeUpTo(rest, "]")) != "0")) {
      usages_[found->second].only_by_global_id = false;
    }
  }

  // Of a cast that begins there, as in `x = *(T*)p` or `x = ((T*)p)[i]`.
  bool OnlyLoads(std::size_t open) const {
    constexpr std::size_t kLongest = 64;
    if (open < 2 || IsAny(body_[open - 2], {"&", "++", "--"})) return false;
    Tokens rest = body_.subspan(open, std::min(kLongest, body_.size() - open));
    const auto end = std::ranges::find(rest, ";");
    if (end == rest.end() || std::any_of(rest.begin(), end, Assigns))
      return false;
    if (body_[open - 1] != "(") return body_[open - 1] == "*";
    TakeUpTo(rest, ")");
    return !IsWord(body_[open - 2]) && Accept(rest, "[");
  }

  // Of the operand that starts there, to a pointer.
  void NoteCast(std::size_t at) {
    constexpr std::size_t kLongest = 32;
    std::size_t open = at - 1;
    while (open > 0 && at - open < kLongest && body_[open] != "(") --open;
    if (HasAny(body_.subspan(open, at - open),
               {"const", "constant", "__constant"}) ||
        OnlyLoads(open))
      return;
    Tokens rest = body_.subspan(at, std::min(kLongest, body_.size() - at));
    Accept(rest, "&");
    for (const Token each : Accept(rest, "(")
                                ? TakeUpTo(rest, ")")
                                : rest.first(rest.empty() ? 0 : 1)) {
      if (index_.contains(each)) usages_[index_[each]].loses_const = true;
    }
  }

  static bool IsStart(Tokens body, std::size_t at) {
    return at == 0 || IsAny(body[at - 1], {";", "{", "}", ")", "else"});
  }

  bool IsFixed(Token name, int definitions) const {
    const auto found = changes_.find(name);
    return (found != changes_.end() ? found->second : 0) == definitions;
  }

  // The dimension, if this is a global id.
  std::optional<Token> IdIn(Tokens value) const {
    if (value.size() > 3 && value[0] == "(" && value[2] == ")" &&
        IsWideInteger(value.subspan(1, 1))) {
      value = value.subspan(3);  // A cast.
    }
    if (value.size() == 4 && value[0] == "get_global_id") return value[2];
    const auto known = value.size() == 1 ? ids_.find(value[0]) : ids_.end();
    return known != ids_.end() ? std::optional(known->second) : std::nullopt;
  }

  // Whether the value is above 0 if the parameters are that this adds.
  bool IsProduct(Tokens value, Reach& reach) const {
    if (value.empty()) return false;
    while (!value.empty()) {
      const Tokens factor = TakeUpTo(value, "*");
      if (factor.size() != 1) return false;
      if (factor[0].front() >= '1' && factor[0].front() <= '9') continue;
      const auto parameter = index_.find(factor[0]);
      if (!counts_.contains(factor[0]) || !IsFixed(factor[0], 0)) return false;
      reach.if_positive.push_back(parameter->second);
    }
    return true;
  }

  // Whether a `for` with this head turns at least once, for the first item.
  bool Turns(Tokens head, Reach& reach) const {
    Tokens start = TakeUpTo(head, ";");
    const Tokens counter = TakeUpTo(start, "=");
    Tokens limit = TakeUpTo(head, ";");
    const bool from_id = IdIn(start).has_value();
    reach.is_bounded |= from_id;
    return (from_id || (start.size() == 1 && start[0] == "0")) &&
           !counter.empty() && Accept(limit, counter.back()) &&
           Accept(limit, "<") && IsProduct(limit, reach);
  }

  // Whether a condition only keeps global ids below bounds: `a < b && ...`, or
  // with other signs its opposite.
  bool Bounds(Tokens condition, Token sign, Token joint, Reach& reach) const {
    if (HasAny(condition, {"?", joint == "&&" ? "||" : "&&"})) return false;
    Reach bounded = reach;
    while (!condition.empty()) {
      Tokens limit = TakeUpTo(condition, joint);
      const auto id = IdIn(TakeUpTo(limit, sign));
      if (!id || !IsProduct(limit, bounded)) return false;
      const auto parameter = index_.find(limit[0]);
      bounded.bound = std::nullopt;
      if (!bounded.is_bounded && id == "0" && limit.size() == 1 &&
          parameter != index_.end()) {
        bounded.bound = parameter->second;
      }
      bounded.is_bounded = true;
    }
    reach = bounded;
    return true;
  }

  void Block(Tokens tokens, Reach& reach) {
    while (!tokens.empty() && !stopped_) Statement(tokens, reach);
  }

  void Statement(Tokens& tokens, Reach& reach) {
    constexpr int kDeepest = 32;
    if (reach.depth > kDeepest) stopped_ = true;
    if (stopped_) return;
    Reach inner = reach;
    ++inner.depth;
    if (Accept(tokens, "{")) {
      Block(TakeUpTo(tokens, "}"), inner);
    } else if (Accept(tokens, "if") && Accept(tokens, "(")) {
      const Tokens condition = TakeUpTo(tokens, ")");
      Tokens rest = tokens;
      const bool braced = Accept(rest, "{");
      if (reach.depth == 0 && Accept(rest, "return") && Accept(rest, ";") &&
          (!braced || Accept(rest, "}")) &&
          Bounds(condition, ">=", "||", reach)) {
        tokens = rest;
      } else {
        inner.is_sure &= Bounds(condition, "<", "&&", inner);
        Statement(tokens, inner);
      }
      inner.is_sure = false;
      if (Accept(tokens, "else")) Statement(tokens, inner);
    } else if ((Accept(tokens, "for") || Accept(tokens, "while")) &&
               Accept(tokens, "(")) {
      inner.is_sure &= Turns(TakeUpTo(tokens, ")"), inner);
      inner.is_each_item = false;
      Statement(tokens, inner);
    } else {
      Expression(TakeUpTo(tokens, ";"), reach);
    }
  }

  // A macro in a statement's place could return.
  bool MayJump(Tokens tokens) const {
    if (HasAny(tokens, {"return", "goto", "break", "continue", "switch", "do",
                        "if", "{"})) {
      return true;
    }
    const Token first = tokens[0];
    // Unless it is the type of a new variable.
    if (MayBeMacro(first) && tokens.size() > 1 &&
        (IsWord(tokens[1]) || IsAny(tokens[1], {"*", "++", "--"}))) {
      const auto name = firsts_.find(tokens[1]);
      return name == firsts_.end() || name->second != &tokens[1] ||
             !IsWord(tokens[1]) || index_.contains(tokens[1]) ||
             (tokens.size() > 2 && !IsAny(tokens[2], {"=", ",", "["}));
    }
    return IsWord(first) && (tokens.size() == 1 || tokens[1] == "(") &&
           std::ranges::none_of(
               std::initializer_list<Token>{"barrier", "work_group_barrier",
                                            "mem_fence", "printf", "atom",
                                            "vstore", "write_image"},
               [&](Token known) { return first.starts_with(known); });
  }

  void Expression(Tokens tokens, const Reach& reach) {
    if (tokens.empty() || (stopped_ = MayJump(tokens)) || !reach.is_sure)
      return;
    NoteIds(tokens);
    while (!tokens.empty() && Operands(TakeUpTo(tokens, ","), reach)) {
    }
  }

  // Of a declaration.
  void NoteIds(Tokens rest) {
    for (bool is_first = true; !rest.empty(); is_first = false) {
      Tokens value = TakeUpTo(rest, ",");
      const Tokens target = TakeUpTo(value, "=");
      if (target.empty() ||
          (is_first && !IsWideInteger(target.first(target.size() - 1)))) {
        return;
      }
      const auto id = IdIn(value);
      if (id && IsFixed(target.back(), 1)) ids_[target.back()] = *id;
    }
  }

  // Returns whether what follows is sure to be evaluated.
  bool Operands(Tokens tokens, const Reach& reach) {
    for (std::size_t at = 0; at < tokens.size(); ++at) {
      const Token token = tokens[at];
      // A macro may drop its arguments.
      if (IsAny(token, {"?", "&&", "||", "sizeof", "vec_step"}) ||
          (at + 1 < tokens.size() && tokens[at + 1] == "(" &&
           (macros_.all.contains(token) || MayBeMacro(token)))) {
        return false;
      }
      const auto found = index_.find(token);
      if (found != index_.end() && IsFixed(token, 0) &&
          (at == 0 || !IsAny(tokens[at - 1], {".", "->"}))) {
        usages_[found->second].is_loaded_first |= LoadsFirst(tokens, at);
        Mention(usages_[found->second], tokens.first(at),
                tokens.subspan(at + 1), reach);
      }
    }
    return true;
  }

  // Whether the name at `at` gives an element's value, before the kernel can
  // have stored one. A member may be an array, which gives only its address.
  bool LoadsFirst(Tokens tokens, std::size_t at) const {
    const Token* const first = firsts_.at(tokens[at]);
    const auto end_of_element = [&](std::size_t name) {
      Tokens rest = tokens.subspan(name + 1);
      if (!Accept(rest, "[")) return name;
      TakeUpTo(rest, "]");
      return tokens.size() - rest.size();
    };
    const std::size_t end = end_of_element(at);
    const std::size_t start = at - (at > 0 && tokens[at - 1] == "&");
    if (start >= 2 && tokens[start - 1] == "(" &&
        IsAtomicUpdate(tokens[start - 2])) {
      return first == &tokens[at];
    }
    const auto [left, right] = Around(tokens, at, end);
    // A statement's target is stored last.
    const bool is_first = first == &tokens[at] ||
                          (first == tokens.data() &&
                           !HasAny(tokens.subspan(1, at - 1), {*first}) &&
                           Around(tokens, 0, end_of_element(0)).second == "=");
    return is_first && end != at && left != "&" &&
           !IsAny(right, {"=", ".", "->", "["});
  }

  void Mention(Usage& usage, Tokens before, Tokens after, const Reach& reach) {
    const Token last = before.empty() ? ";" : before.back();
    const bool is_indexed = Accept(after, "[");
    const Tokens index = is_indexed ? TakeUpTo(after, "]") : Tokens();
    const bool is_builtins = std::ranges::any_of(before, [](Token each) {
      return each.starts_with("read_image") ||
             each.starts_with("write_image") || each.starts_with("vload") ||
             each.starts_with("vstore") || each.starts_with("atom");
    });
    if ((!is_indexed || last == "&") && last != "*" && !is_builtins) return;
    const bool is_part = Accept(after, ".") && !after.empty();
    if (is_part) after = after.subspan(1);
    const bool stores =
        (is_indexed ? before.empty() : before.size() == 1 && last == "*")
            ? !after.empty() && Assigns(after[0])
            : is_indexed && before.size() == 1 && IsAny(last, {"++", "--"});
    const bool by_id = is_indexed && !is_part && last != "&" &&
                       reach.is_each_item && IdIn(index) == "0";
    // Keeps the mention that says the most.
    if (std::tuple(stores, by_id, true) <=
        std::tuple(usage.is_stored_to, usage.by_global_id, usage.is_used)) {
      return;
    }
    if (usage.is_used && (reach.if_positive != usage.if_positive ||
                          reach.is_bounded != usage.is_bounded)) {
      usage.is_loaded_first = false;
    }
    usage.is_used = true;
    usage.is_stored_to = stores;
    usage.if_positive = reach.if_positive;
    usage.by_global_id = by_id;
    usage.is_bounded = reach.is_bounded;
    usage.bound = reach.bound;
  }

  std::vector<Usage>& usages_;
  const std::set<Token> counts_;
  const Tokens body_;
  const Macros& macros_;
  std::map<Token, std::size_t> index_;
  std::map<Token, int> changes_;  // And declarations.
  std::map<Token, const Token*> firsts_;
  std::map<Token, Token> ids_;  // The variables that hold one, by dimension.
  bool stopped_ = false;
};

std::vector<Usage> UsagesOf(Tokens parameters, Tokens body,
                            const Macros& macros) {
  std::vector<Usage> usages;
  std::set<Token> counts;
  if (std::ranges::any_of(parameters, IsDirective)) return usages;
  while (!parameters.empty()) {
    Tokens declaration = TakeUpTo(parameters, ",");
    if (declaration.empty() || !IsWord(declaration.back())) return {};
    usages.push_back({std::string(declaration.back())});
    if (IsWideInteger(declaration.first(declaration.size() - 1))) {
      counts.insert(declaration.back());
    }
    const Tokens pointee = TakeUpTo(declaration, "*");
    usages.back().is_const =
        !declaration.empty() &&
        HasAny(pointee, {"const", "constant", "__constant"});
  }
  Walker(usages, std::move(counts), body, macros).Walk();
  return usages;
}

}  // namespace

Usages UsagesIn(std::string_view source) {
  const std::vector<Token> all = Tokenize(source);
  const Macros macros(all);
  Usages usages;
  int conditions = 0;
  for (Tokens rest = all; rest.size() > 2;) {
    if (const auto words = WordsOf(rest[0]); !words.empty()) {
      conditions += int{words[0].starts_with("if")} - int{words[0] == "endif"};
    }
    const Token name = rest[1];
    const bool is_function = rest[0] == "void" && rest[2] == "(";
    rest = rest.subspan(is_function ? 3 : 1);
    if (!is_function) continue;
    const Tokens parameters = TakeUpTo(rest, ")");
    if (Accept(rest, ";")) continue;
    const Tokens body = Accept(rest, "{") ? TakeUpTo(rest, "}") : Tokens();
    // The preprocessor may choose another, which a macro may even make.
    const auto [entry, is_first] = usages.try_emplace(std::string(name));
    entry->second = is_first && conditions == 0
                        ? UsagesOf(parameters, body, macros)
                        : std::vector<Usage>();
  }
  return usages;
}

}  // namespace clguard::checks
