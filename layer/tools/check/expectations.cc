#include "layer/tools/check/expectations.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "layer/report/glob.h"
#include "layer/tools/check/json.h"
#include "layer/tools/host/json_file.h"

namespace clguard::tools::check {
namespace {

using Expected = Expectation::Kind;

constexpr std::size_t kMostExpectationsMib = 1;
constexpr char kFieldSeparators[] = ",;\t";

// deqp-runner's words come first, in the order of the kinds. Then the table's.
constexpr std::pair<std::string_view, Expected> kOutcomeWords[] = {
    {"fail", Expected::kFail},       {"crash", Expected::kCrash},
    {"timeout", Expected::kTimeout}, {"flake", Expected::kFlake},
    {"skip", Expected::kSkip},       {"wrong result", Expected::kFail},
    {"work lost", Expected::kFail},  {"hang", Expected::kTimeout},
    {"flaky", Expected::kFlake}};

Expected KindFor(Verdict failure) {
  return failure == Verdict::kCrash  ? Expected::kCrash
         : failure == Verdict::kHang ? Expected::kTimeout
                                     : Expected::kFail;
}

bool MatchInAnyCase(const std::string& glob, const std::string& text) {
  return report::MatchGlob(absl::AsciiStrToLower(glob),
                           absl::AsciiStrToLower(text));
}

// Windows' shell and editors save UTF-16, and then always with a mark.
std::string AsUtf8(const std::string& bytes) {
  const bool is_little = bytes.starts_with("\xff\xfe");
  if (!is_little && !bytes.starts_with("\xfe\xff")) return bytes;
  std::u16string units;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const auto first = static_cast<unsigned char>(bytes[i]);
    const auto second = static_cast<unsigned char>(bytes[i + 1]);
    units += static_cast<char16_t>(is_little ? second << 8 | first
                                             : first << 8 | second);
  }
  const std::u8string text = std::filesystem::path(units).u8string();
  return {text.begin(), text.end()};
}

// Takes a field, and the separator after it, off the front of `rest`. The last
// field may hold separators without quotes.
std::string TakeField(std::string& rest, bool is_last) {
  std::string field;
  rest.erase(0, rest.find_first_not_of(" \t"));
  std::size_t at = 0;
  if (rest.starts_with('"')) {
    for (at = 1; at < rest.size(); ++at) {
      if (rest[at] == '"' && rest[++at] != '"') break;
      field += rest[at];
    }
    if (std::ranges::count(rest.substr(0, at), '"') % 2 != 0) {
      throw std::runtime_error("a quote is not closed");
    }
  }
  const auto is_comment = [&](std::size_t i) {
    return rest[i] == '#' &&
           (i == 0 || rest[i - 1] == ' ' || rest[i - 1] == '\t');
  };
  std::size_t end = at;
  while (end < rest.size() && !is_comment(end) &&
         (is_last || std::string_view(kFieldSeparators).find(rest[end]) ==
                         std::string_view::npos)) {
    ++end;
  }
  std::string bare = rest.substr(at, end - at);
  bare.erase(bare.find_last_not_of(absl::StrCat(" ", kFieldSeparators)) + 1);
  rest.erase(0, end == rest.size() || is_comment(end) ? rest.size() : end + 1);
  return field + bare;
}

std::optional<Expectation> ParseExpectation(std::string rest) {
  Expectation line;
  line.name = TakeField(rest, false);
  // A spreadsheet quotes a comment that has a comma.
  if (line.name.starts_with('#')) return std::nullopt;
  std::string word = absl::AsciiStrToLower(TakeField(rest, false));
  // It may also quote an outcome together with the comment after it.
  if (const std::size_t comment = word.find(" #"); comment != word.npos) {
    word.erase(word.find_last_not_of(' ', comment) + 1);
    rest.clear();
  }
  line.promise = TakeField(rest, true);
  if (line.name.empty() && word.empty() && line.promise.empty()) {
    return std::nullopt;
  }
  const std::vector<std::string> head = absl::StrSplit(
      absl::AsciiStrToLower(line.name) + ' ' + word, ' ', absl::SkipEmpty());
  // The columns' titles.
  if (head == std::vector<std::string>{"name", "outcome"}) return std::nullopt;
  if (head.size() == 2 && head[0] == "version" &&
      head[1].find_first_of("0123456789") == 0) {
    if (head[1] == "1") return std::nullopt;
    throw std::runtime_error("this clguard reads version 1 of the format");
  }
  const auto* const known = std::ranges::find_if(
      kOutcomeWords, [&](const auto& it) { return it.first == word; });
  if (line.name.empty() || known == std::end(kOutcomeWords)) {
    throw std::runtime_error(
        "give NAME,OUTCOME, where the outcome is fail, crash, timeout, flake "
        "or skip");
  }
  line.kind = known->second;
  if (!line.promise.empty() && line.kind != Expected::kFail &&
      line.kind != Expected::kFlake) {
    throw std::runtime_error(
        "only fail and flake take a promise; a comment starts with #");
  }
  return line;
}

void AddExpectations(const std::string& path, Expectations& all) {
  const std::string text = absl::StrReplaceAll(
      AsUtf8(ReadTextFile(path, kMostExpectationsMib)),
      {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
  if (text.find('\0') != text.npos) {
    throw std::runtime_error("it is not text; save it as UTF-8");
  }
  int number = 0;
  for (const auto piece : absl::StrSplit(text, '\n')) {
    const std::string place =
        absl::StrCat("line ", ++number, " (",
                     absl::StripAsciiWhitespace(piece).substr(0, 200), ")");
    try {
      if (auto line = ParseExpectation(std::string(piece))) {
        line->origin = Printable(absl::StrCat(path, ", ", place));
        all.push_back(*line);
      }
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(place + ": " + error.what());
    }
  }
}

// A line's end would end the line, so any character may stand there.
std::string AsField(const std::string& text) {
  std::string field = absl::StrReplaceAll(text, {{"\n", "?"}});
  if (field.find_first_of(absl::StrCat("\"#", kFieldSeparators)) ==
          field.npos &&
      absl::StripAsciiWhitespace(field).size() == field.size()) {
    return field;
  }
  return '"' + absl::StrReplaceAll(field, {{"\"", "\"\""}}) + '"';
}

// In how many runs the cell did what the line says.
int RunsLike(const Expectation& line, const Tally& tally) {
  int runs = 0;
  for (const auto& [promise, count] : tally.broken) {
    if (MatchInAnyCase(line.promise, promise)) runs = std::max(runs, count);
  }
  if (!line.promise.empty()) return runs;
  for (const auto& [verdict, count] : tally.counts) {
    if (IsFailure(verdict) && KindFor(verdict) == line.kind) runs += count;
  }
  return runs;
}

// The lines that foresee the failures in `tally`.
Expectations LinesFor(const Row& row, const Tally& tally) {
  Expectations lines;
  for (const auto& [verdict, count] : tally.counts) {
    if (!IsFailure(verdict)) continue;
    if (KindFor(verdict) != Expected::kFail || tally.broken.empty()) {
      lines.push_back({row.name, KindFor(verdict), "", ""});
    }
  }
  for (const auto& [promise, count] : tally.broken) {
    lines.push_back({row.name, Expected::kFail, promise, ""});
  }
  return lines;
}

}  // namespace

bool Expectation::IsAbout(const Row& row) const {
  return !row.IsDemanded() && MatchInAnyCase(name, row.name);
}

Expectations ReadExpectations(const std::vector<std::string>& paths) {
  Expectations all;
  for (const std::string& path : paths) {
    try {
      AddExpectations(path, all);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(Printable(absl::StrCat(
          "cannot use the expectations ", path, ": ", error.what())));
    }
  }
  return all;
}

void SkipRows(const Expectations& expectations, std::vector<Row>& rows) {
  if (expectations.empty()) return;
  std::vector<Row> known = rows;
  for (const scenarios::Scenario& it : scenarios::Catalog()) {
    known.push_back(RowFor(it));
  }
  for (const Expectation& line : expectations) {
    const auto is_about = [&](const Row& row) { return line.IsAbout(row); };
    if (std::ranges::none_of(known, is_about)) {
      std::cerr << "clguard: warning: " << line.origin
                << " is about no scenario, and no script or program of this "
                   "check\n";
    }
    if (line.kind == Expected::kSkip) std::erase_if(rows, is_about);
  }
}

bool IsExpected(const Expectations& expectations, const Row& row,
                const Cell& cell) {
  const auto is_foreseen = [&](const Expectation& failure) {
    return std::ranges::any_of(expectations, [&](const Expectation& line) {
      return (line.kind == failure.kind || line.kind == Expected::kFlake) &&
             line.IsAbout(row) &&
             (line.promise.empty() ||
              (!failure.promise.empty() &&
               MatchInAnyCase(line.promise, failure.promise)));
    });
  };
  return cell.tally.Failures() > 0 &&
         std::ranges::all_of(LinesFor(row, cell.tally), is_foreseen);
}

bool IsUnexpectedPass(const Expectation& line, const Row& row,
                      const Cell& cell) {
  // The layer may rescue it, and a glob need not be true of all that it covers.
  return row.Required() && !cell.layer && line.kind < Expected::kFlake &&
         line.name.find_first_of("*?") == line.name.npos && line.IsAbout(row) &&
         cell.tally.Runs() > 0 &&
         !cell.tally.counts.contains(Verdict::kUnsupported) &&
         (cell.tally.Failures() == 0 || !line.promise.empty()) &&
         !cell.tally.WasCutShort() && RunsLike(line, cell.tally) == 0;
}

std::string ToExpectations(const Results& results) {
  std::set<std::string> lines;
  for (const Cell& cell : results.cells) {
    const Row& row = results.rows[cell.row];
    if (!row.Required() || row.IsDemanded()) continue;
    for (const Expectation& line : LinesFor(row, cell.tally)) {
      // It is sure to fail only if it always did, on every device.
      bool is_sure = true;
      for (std::size_t i = 0; i < results.devices.size(); ++i) {
        const Cell* bare = results.Find(i, cell.row, false);
        is_sure &= bare != nullptr &&
                   RunsLike(line, bare->tally) == bare->tally.Runs();
      }
      const Expected kind = is_sure ? line.kind : Expected::kFlake;
      lines.insert(absl::StrCat(
          AsField(line.name), ",",
          std::string(kOutcomeWords[static_cast<int>(kind)].first),
          line.promise.empty() ? "" : ",", AsField(line.promise), "\n"));
    }
  }
  std::string text =
      "# Known failures, for `clguard check --expectations`. Each line is\n"
      "# NAME,OUTCOME or NAME,OUTCOME,PROMISE, and * stands for any text.\n"
      "# The outcomes are fail, crash, timeout, flake and skip.\n"
      "version 1\n";
  for (const std::string& line : lines) text += line;
  return text;
}

}  // namespace clguard::tools::check
