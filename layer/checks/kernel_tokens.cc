#include "layer/checks/kernel_tokens.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace clguard::checks {
namespace {

bool IsWordChar(char c) {
  return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_';
}

// The length of what starts with a quote or a directive's '#'.
std::size_t UpToUnescaped(std::string_view text, char end) {
  std::size_t at = 1;
  for (; at < text.size() && text[at] != end; ++at) {
    if (text[at] == '\\') at += text.substr(at + 1, 2) == "\r\n" ? 2U : 1U;
  }
  return at + 1;
}

}  // namespace

std::vector<Token> Tokenize(std::string_view text) {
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
      const Token line = text.substr(0, UpToUnescaped(text, '\n'));
      if (c == '#' && !line.starts_with("#pragma")) tokens.push_back(line);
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

std::vector<Token> WordsOf(Token token) {
  return Tokenize(IsDirective(token) ? token.substr(1) : Token());
}

bool IsWord(Token token) { return IsWordChar(token.front()); }

bool IsAny(Token token, std::initializer_list<Token> choices) {
  return std::ranges::find(choices, token) != choices.end();
}
bool HasAny(Tokens tokens, std::initializer_list<Token> choices) {
  return std::ranges::any_of(tokens,
                             [&](Token each) { return IsAny(each, choices); });
}

bool MayBeMacro(Token token) {
  return absl::ascii_isupper(static_cast<unsigned char>(token.front()));
}

bool IsDirective(Token token) { return token.front() == '#'; }

bool Assigns(Token token) {
  return IsAny(token, {"++", "--"}) ||
         (token.back() == '=' && !IsAny(token, {"==", "!=", "<=", ">="}));
}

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

std::pair<Token, Token> Around(Tokens tokens, std::size_t first,
                               std::size_t end) {
  while (first > 0 && end < tokens.size() && tokens[first - 1] == "(" &&
         tokens[end] == ")" && end - first < 64) {
    --first;
    ++end;
  }
  return {first > 0 ? tokens[first - 1] : ";",
          end < tokens.size() ? tokens[end] : ";"};
}

Macros::Macros(Tokens source) {
  std::vector<Token> found;
  for (const Token token : source) {
    const auto words = WordsOf(token);
    if (words.size() < 2 || words[0] != "define") continue;
    all.insert(words[1]);
    for (const Token word : Tokens(words).subspan(2)) {
      users.emplace(word, words[1]);
      if (Assigns(word) || IsDirective(word) ||
          IsAny(word, {";", "{", "}", "if", "for", "while", "return"})) {
        found.push_back(words[1]);
      }
    }
  }
  while (!found.empty()) {
    const Token name = found.back();
    found.pop_back();
    if (!acting.insert(name).second) continue;
    for (auto [at, end] = users.equal_range(name); at != end; ++at) {
      found.push_back(at->second);
    }
  }
}

}  // namespace clguard::checks
