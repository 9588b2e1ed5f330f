// OpenCL C as tokens, before the preprocessor. Any text will do.

#ifndef CLGUARD_LAYER_CHECKS_KERNEL_TOKENS_H_
#define CLGUARD_LAYER_CHECKS_KERNEL_TOKENS_H_

#include <initializer_list>
#include <map>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace clguard::checks {

using Token = std::string_view;  // Never empty.
using Tokens = std::span<const Token>;

// A directive is one token. Comments and pragmas are none.
std::vector<Token> Tokenize(std::string_view text);
// Those after the '#', or none if it is no directive.
std::vector<Token> WordsOf(Token token);

bool IsWord(Token token);
bool IsDirective(Token token);
bool Assigns(Token token);
// A macro from the build's options or another file is taken to be in capitals.
bool MayBeMacro(Token token);
bool IsAny(Token token, std::initializer_list<Token> choices);
bool HasAny(Tokens tokens, std::initializer_list<Token> choices);

// Takes tokens up to the first `end` outside brackets, and drops that one.
Tokens TakeUpTo(Tokens& tokens, Token end);
// Drops the first if it is that.
bool Accept(Tokens& tokens, Token first);
// The tokens before `first` and at `end`, past any parentheses around those.
std::pair<Token, Token> Around(Tokens tokens, std::size_t first,
                               std::size_t end);

// Those that the source defines.
struct Macros {
  explicit Macros(Tokens source);

  std::set<Token> all;
  std::multimap<Token, Token> users;  // Of each word.
  std::set<Token> acting;             // They may jump, or change a variable.
};

}  // namespace clguard::checks

#endif  // CLGUARD_LAYER_CHECKS_KERNEL_TOKENS_H_
