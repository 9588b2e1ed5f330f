#include "layer/checks/kernel_source.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "absl/strings/ascii.h"

namespace clguard::checks {
namespace {

using Token = std::string_view;
using Tokens = std::span<const Token>;

bool IsWordChar(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_';
}
bool IsWord(Token token) { return IsWordChar(token.front()); }

bool IsAny(Token token, std::initializer_list<Token> choices) {
  return std::ranges::find(choices, token) != choices.end();
}
bool HasAny(Tokens tokens, std::initializer_list<Token> choices) {
  return std::ranges::any_of(tokens,
                             [&](Token each) { return IsAny(each, choices); });
}

// False of a type that may not hold a global id.
bool IsWide(Token type) {
  return !IsAny(type,
                {"char", "uchar", "short", "ushort", "half", "float", "bool"});
}

bool Assigns(Token token) {
  return IsAny(token, {"++", "--"}) ||
         (token.back() == '=' && !IsAny(token, {"==", "!=", "<=", ">="}));
}

// The length of what starts with a quote or a directive's '#'.
std::size_t UpToUnescaped(std::string_view text, char end) {
  std::size_t at = 1;
  for (; at < text.size() && text[at] != end; ++at) {
    if (text[at] == '\\') at += text.substr(at + 1, 2) == "\r\n" ? 2U : 1U;
  }
  return at + 1;
}

// A directive other than a pragma becomes "#". `macros` gets the names of
// those that may take arguments.
std::vector<Token> Tokenize(std::string_view text, std::set<Token>& macros) {
  std::vector<Token> tokens;
  const auto skip = [&](std::size_t count) {
    text.remove_prefix(std::min(count, text.size()));
  };
  while (!text.empty()) {
    const char c = text.front();
    std::size_t size = 1;
    if (absl::ascii_isspace(static_cast<unsigned char>(c))) {
      skip(1);
    } else if (text.starts_with("/*")) {
      skip(std::min(text.find("*/", 2), text.size()) + 2);
    } else if (text.starts_with("//") || c == '#') {
      if (c == '#' && !text.starts_with("#pragma")) tokens.emplace_back("#");
      const Token line = text.substr(0, UpToUnescaped(text, '\n'));
      if (const std::size_t end = line.find('(');
          c == '#' && end != line.npos) {
        const std::size_t start = line.find_last_of(" \t", end) + 1;
        macros.insert(line.substr(start, end - start));
      }
      skip(line.size());
    } else {
      if (c == '"' || c == '\'') {
        size = UpToUnescaped(text, c);
      } else if (IsWordChar(c)) {
        while (size < text.size() && IsWordChar(text[size])) ++size;
      } else if (Token("+-*/%&|^<>=!").find(c) != Token::npos) {
        if (IsAny(text.substr(0, 2),
                  {"++", "--", "&&", "||", "<<", ">>", "->"}))
          ++size;
        if (text.substr(size).starts_with('=')) ++size;
      }
      tokens.push_back(text.substr(0, size));
      skip(size);
    }
  }
  return tokens;
}

// Takes tokens up to the first `end` outside brackets, and drops that one.
Tokens TakeUpTo(Tokens& tokens, Token end) {
  std::size_t at = 0;
  for (int depth = 0; at < tokens.size() && (depth != 0 || tokens[at] != end);
       ++at) {
    depth += int{IsAny(tokens[at], {"(", "[", "{"})} -
             int{IsAny(tokens[at], {")", "]", "}"})};
  }
  const Tokens taken = tokens.first(at);
  tokens = tokens.subspan(std::min(at + 1, tokens.size()));
  return taken;
}

bool Accept(Tokens& tokens, Token first) {
  if (tokens.empty() || tokens.front() != first) return false;
  tokens = tokens.subspan(1);
  return true;
}

// Walks a body, as far as every launch is sure to get.
class Walker {
 public:
  Walker(std::vector<Usage>& usages, Tokens body, const std::set<Token>& macros)
      : usages_(usages), body_(body), macros_(macros) {
    for (std::size_t i = 0; i < usages.size(); ++i) index_[usages[i].name] = i;
    for (std::size_t i = 0; i < body.size(); ++i) {
      const Token before = i > 0 ? body[i - 1] : ";";
      const Token after = i + 1 < body.size() ? body[i + 1] : ";";
      firsts_.emplace(body[i], &body[i]);
      if ((IsWord(before) && !IsAny(before, {"else", "return", "do"})) ||
          (Assigns(after) && !(before == "*" && IsStart(body, i - 1))) ||
          (IsAny(before, {"++", "--", "&"}) && after != "[")) {
        ++changes_[body[i]];
      }
      if (before == ")" && i >= 2 && body[i - 2] == "*") NoteCast(i);
    }
  }

  void Walk() {
    Reach reach;
    // The preprocessor may leave out any part.
    if (!HasAny(body_, {"#"})) Block(body_, reach);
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

  // Of the operand that starts there, to a pointer.
  void NoteCast(std::size_t at) {
    constexpr std::size_t kLongest = 32;
    std::size_t open = at - 1;
    while (open > 0 && at - open < kLongest && body_[open] != "(") --open;
    if (HasAny(body_.subspan(open, at - open),
               {"const", "constant", "__constant"}))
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
        IsWide(value[1])) {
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
      if (parameter == index_.end() || !IsFixed(factor[0], 0)) return false;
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
  static bool MayJump(Tokens tokens) {
    if (HasAny(tokens, {"return", "goto", "break", "continue", "switch", "do",
                        "if", "{"})) {
      return true;
    }
    const Token first = tokens[0];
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
    if (Tokens value = tokens; HasAny(tokens, {"get_global_id"}) &&
                               std::ranges::all_of(tokens, IsWide)) {
      while (!value.empty()) {
        Tokens part = TakeUpTo(value, ",");
        const Tokens target = TakeUpTo(part, "=");
        const auto id = IdIn(part);
        if (id && target.size() > (tokens.data() == target.data() ? 1U : 0U) &&
            IsFixed(target.back(), 1)) {
          ids_[target.back()] = *id;
        }
      }
    }
    for (std::size_t at = 0;
         at < tokens.size() && !IsAny(tokens[at], {"?", "&&", "||", "sizeof"});
         ++at) {
      // A macro may drop its arguments. One from the options is in capitals.
      if (at + 1 < tokens.size() && tokens[at + 1] == "(" &&
          (macros_.contains(tokens[at]) ||
           absl::ascii_isupper(
               static_cast<unsigned char>(tokens[at].front())))) {
        return;
      }
      const auto found = index_.find(tokens[at]);
      if (found != index_.end() && IsFixed(tokens[at], 0) &&
          (at == 0 || !IsAny(tokens[at - 1], {".", "->"}))) {
        Mention(usages_[found->second], tokens.first(at),
                tokens.subspan(at + 1), reach);
      }
    }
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
    const Token* const self = before.data() + before.size();
    if (is_indexed && last != "&" && firsts_.at(*self) == self) {
      usage.is_loaded_first =
          !stores ||
          !HasAny(after.first(std::min<std::size_t>(after.size(), 1)), {"="}) ||
          HasAny(after, {*self});
    }
    // Keeps the mention that says the most.
    if (std::tuple(stores, by_id, true) <=
        std::tuple(usage.is_stored_to, usage.by_global_id, usage.is_used)) {
      return;
    }
    if (usage.is_used && reach.if_positive != usage.if_positive)
      usage.is_loaded_first = false;
    usage.is_used = true;
    usage.is_stored_to = stores;
    usage.if_positive = reach.if_positive;
    usage.by_global_id = by_id;
    usage.is_bounded = reach.is_bounded;
    usage.bound = reach.bound;
  }

  std::vector<Usage>& usages_;
  const Tokens body_;
  const std::set<Token>& macros_;
  std::map<Token, std::size_t> index_;
  std::map<Token, int> changes_;  // And declarations.
  std::map<Token, const Token*> firsts_;
  std::map<Token, Token> ids_;  // The variables that hold one, by dimension.
  bool stopped_ = false;
};

std::vector<Usage> UsagesOf(Tokens parameters, Tokens body,
                            const std::set<Token>& macros) {
  std::vector<Usage> usages;
  if (HasAny(parameters, {"#"})) return usages;
  while (!parameters.empty()) {
    Tokens declaration = TakeUpTo(parameters, ",");
    if (declaration.empty() || !IsWord(declaration.back())) return {};
    usages.push_back({std::string(declaration.back())});
    const Tokens pointee = TakeUpTo(declaration, "*");
    usages.back().is_const =
        !declaration.empty() &&
        HasAny(pointee, {"const", "constant", "__constant"});
  }
  Walker(usages, body, macros).Walk();
  return usages;
}

}  // namespace

Usages UsagesIn(std::string_view source) {
  std::set<Token> macros;
  const std::vector<Token> all = Tokenize(source, macros);
  Usages usages;
  for (Tokens rest = all; rest.size() > 2;) {
    const Token name = rest[1];
    const bool is_function = rest[0] == "void" && rest[2] == "(";
    rest = rest.subspan(is_function ? 3 : 1);
    if (!is_function) continue;
    const Tokens parameters = TakeUpTo(rest, ")");
    if (Accept(rest, ";")) continue;
    const Tokens body = Accept(rest, "{") ? TakeUpTo(rest, "}") : Tokens();
    // Of two, the preprocessor chooses.
    const auto [entry, is_first] = usages.try_emplace(std::string(name));
    entry->second =
        is_first ? UsagesOf(parameters, body, macros) : std::vector<Usage>();
  }
  return usages;
}

}  // namespace clguard::checks
