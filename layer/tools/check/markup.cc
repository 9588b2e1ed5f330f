#include "layer/tools/check/markup.h"

#include <set>
#include <sstream>
#include <string_view>

#include "absl/strings/str_join.h"
#include "layer/tools/check/json.h"

namespace clguard::tools::check {
namespace {

constexpr char kStyle[] = R"(
:root { color-scheme: light dark; font: 14px/1.4 system-ui, sans-serif }
body { margin: 2em }
table { border-collapse: separate; border-spacing: 2px }
th, td { padding: .3em .7em; text-align: left; vertical-align: top }
thead { position: sticky; top: 0; background: Canvas }
.group { padding-top: 1.2em; font-size: 1.15em }
summary small { display: inline }
small { display: block; font-weight: normal; opacity: .75 }
summary { cursor: pointer; white-space: nowrap }
pre { max-width: 45em; white-space: pre-wrap; overflow-wrap: anywhere }
.command { user-select: all }
.clean { background: #2a42 }
.failed { background: #f904 }
.counts { background: #e226; font-weight: bold }
.unsupported { opacity: .6 }
#failures:checked ~ table .passing { display: none }
)";

// Safe both between tags and inside a quoted attribute.
std::string Escaped(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += "&#" + std::to_string(c) + ';';
    }
  }
  return escaped;
}

std::string Attribute(std::string_view name, std::string_view value) {
  return ' ' + std::string(name) + "=\"" + Escaped(value) + '"';
}

std::string Attribute(std::string_view name, int value) {
  return Attribute(name, std::to_string(value));
}

// Such as "regression; was clean".
std::string ChangeText(const Cell& cell) {
  if (cell.change == Change::kNone) return "";
  return std::string(Name(cell.change)) + "; was " + Summary(*cell.baseline);
}

// What was wrong, in one line or several.
std::string CauseText(const Cell& cell) {
  const Evidence example = cell.Example();
  std::vector<std::string> lines = cell.BrokenPromises();
  if (!example.step.empty()) lines.push_back("at " + example.step);
  if (!example.detail.empty() && !cell.tally.broken.contains(example.detail)) {
    lines.push_back(example.detail);
  }
  for (const std::string& line : cell.unexpected_passes) {
    lines.push_back("expected to fail by " + line);
  }
  return absl::StrJoin(lines, "\n");
}

std::string FindingsText(const Cell& cell) {
  std::string text;
  for (const Finding& it : cell.findings) {
    text +=
        it.message +
        (it.count > 1 ? " (" + std::to_string(it.count) + " times)\n" : "\n");
  }
  return text;
}

std::string JunitSuite(const Results& results, std::size_t device, bool layer) {
  const std::string suite =
      results.devices[device].Title() + ", " + std::string(SideName(layer));
  std::ostringstream cases;
  int tests = 0;
  int failures = 0;
  int skipped = 0;
  for (const Cell& cell : results.cells) {
    if (cell.device != device || cell.layer != layer) continue;
    ++tests;
    cases << "    <testcase" << Attribute("name", results.rows[cell.row].name)
          << Attribute("classname", suite)
          << Attribute("time", std::to_string(cell.seconds)) << '>';
    const bool counts = results.Counts(cell);
    if (counts || cell.tally.Overall() != Verdict::kClean) {
      const Evidence example = cell.Example();
      ++(counts ? failures : skipped);
      std::string message = cell.Summary();
      if (cell.change != Change::kNone) message += ": " + ChangeText(cell);
      if (cell.expected) message += ", as expected";
      if (!cell.unexpected_passes.empty()) message += ": an unexpected pass";
      if (!cell.advice.empty()) message += ". " + cell.advice;
      const char* tag = counts ? "failure" : "skipped";
      cases << '<' << tag << Attribute("message", message) << '>'
            << Escaped(CauseText(cell) + "\nTo reproduce: " + example.command)
            << (cell.saved.empty() ? "" : "\nSaved: " + Escaped(cell.saved))
            << (example.backtrace.empty() ? ""
                                          : '\n' + Escaped(example.backtrace))
            << "</" << tag << "><system-out>" << Escaped(example.output)
            << "</system-out>";
    }
    if (!cell.findings.empty()) {
      cases << "<system-err>" << Escaped(FindingsText(cell)) << "</system-err>";
    }
    cases << "</testcase>\n";
  }
  if (tests == 0) return "";
  return "  <testsuite" + Attribute("name", suite) + Attribute("tests", tests) +
         Attribute("failures", failures) + Attribute("errors", 0) +
         Attribute("skipped", skipped) + ">\n    <properties>" +
         "<property name=\"version\"" + Attribute("value", kFormatVersion) +
         "/><property name=\"interrupted\"" +
         Attribute("value", results.interrupted ? "true" : "false") +
         "/></properties>\n" + cases.str() + "  </testsuite>\n";
}

std::string HtmlCell(const Results& results, const Cell* cell) {
  if (cell == nullptr) return "<td class=\"unsupported\">not run</td>";
  const Verdict verdict = cell->tally.Overall();
  const char* style = results.Counts(*cell)        ? "counts"
                      : IsFailure(verdict)         ? "failed"
                      : verdict == Verdict::kClean ? "clean"
                                                   : "unsupported";
  std::string html = Escaped(cell->Summary());
  if (verdict != Verdict::kClean || results.Counts(*cell)) {
    const Evidence example = cell->Example();
    html = "<details><summary>" + html + "</summary><pre>" +
           Escaped(CauseText(*cell)) + "</pre><pre class=\"command\">" +
           Escaped(example.command) + "</pre><pre>" + Escaped(example.output) +
           "</pre>" +
           (example.backtrace.empty()
                ? ""
                : "<pre>" + Escaped(example.backtrace) + "</pre>") +
           "</details>";
  }
  if (!cell->findings.empty()) {
    html += "<details><summary><small>" + Escaped(cell->FindingKinds()) +
            "</small></summary><pre>" + Escaped(FindingsText(*cell)) +
            "</pre></details>";
  }
  if (!cell->saved.empty())
    html += "<small>" + Escaped(cell->saved) + "</small>";
  if (cell->expected) html += "<small>expected</small>";
  if (cell->slow_runs != 0) html += "<small>needed more time</small>";
  if (cell->change != Change::kNone) {
    html += "<small>" + Escaped(ChangeText(*cell)) + "</small>";
  }
  if (!cell->advice.empty()) {
    html += "<small>" + Escaped(cell->advice) + "</small>";
  }
  return "<td" + Attribute("class", style) + '>' + html + "</td>";
}

std::string HtmlHeadings(const Results& results) {
  std::ostringstream devices;
  std::ostringstream sides;
  for (std::size_t i = 0; i < results.devices.size(); ++i) {
    const Device& device = results.devices[i];
    devices << "<th colspan=\"2\">" << Escaped(device.name) << "<small>"
            << Escaped(device.platform + ", driver " + device.driver_version)
            << "</small>";
    if (!results.earlier_devices.empty() && results.earlier_devices[i]) {
      devices << "<small>compared with "
              << Escaped(results.earlier_devices[i]->Title()) << "</small>";
    }
    devices << "</th>";
    sides << "<th>" << SideName(false) << "</th><th>" << SideName(true)
          << "</th>";
  }
  return "<thead><tr><th rowspan=\"2\">Scenario</th>"
         "<th rowspan=\"2\">Specification</th>" +
         devices.str() + "</tr>\n<tr>" + sides.str() + "</tr></thead>\n";
}

// Those that the failures-only view keeps.
std::vector<bool> FailingRows(const Results& results) {
  std::vector<bool> failing(results.rows.size());
  for (const Cell& cell : results.cells) {
    if (cell.tally.Failures() > 0 || results.Counts(cell))
      failing[cell.row] = true;
  }
  return failing;
}

std::string HtmlMissing(const Results& results) {
  std::string html;
  for (const Device& device : results.gone) {
    html += "<p class=\"counts\">Gone since the baseline: " +
            Escaped(device.Title()) + "</p>\n";
  }
  for (std::size_t device = 0; device < results.missing.size(); ++device) {
    if (results.missing[device].empty()) continue;
    html += "<details><summary>In the baseline of " +
            Escaped(results.devices[device].Title()) +
            ", but not run</summary><ul>";
    for (const auto& [scenario, layer] : results.missing[device]) {
      html += "<li>" + Escaped(scenario) + ' ' + std::string(SideName(layer)) +
              "</li>";
    }
    html += "</ul></details>\n";
  }
  return html;
}

}  // namespace

std::string ToJunit(const Results& results) {
  std::string xml =
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<testsuites name=\"clguard check\">\n";
  for (std::size_t device = 0; device < results.devices.size(); ++device) {
    xml += JunitSuite(results, device, false);
    xml += JunitSuite(results, device, true);
  }
  for (const Device& device : results.gone) {
    xml += "  <testsuite" + Attribute("name", device.Title()) +
           R"( tests="1" failures="1" errors="0" skipped="0">)" +
           "<testcase name=\"device-is-there\"" +
           Attribute("classname", device.Title()) +
           "><failure message=\"gone since the baseline\"/></testcase>"
           "</testsuite>\n";
  }
  return xml + "</testsuites>\n";
}

std::string ToHtml(const Results& results) {
  std::ostringstream html;
  html << "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"/>\n"
       << "<meta name=\"generator\" content=\"clguard " CLGUARD_VERSION "\"/>\n"
       << "<meta name=\"version\"" << Attribute("content", kFormatVersion)
       << "/>\n<title>clguard check</title><style>" << kStyle
       << "</style></head>\n<body><h1>clguard check</h1>\n<p><strong>"
       << Escaped(results.Conclusion())
       << "</strong> Red cells fail the check; orange ones do not. Open a cell "
          "for the command that reproduces it.</p>\n<p>Run at <time>"
       << results.date << "</time> with clguard " CLGUARD_VERSION ". Loader: "
       << Escaped(results.loader) << "</p>\n"
       << HtmlMissing(results)
       << "<input type=\"checkbox\" id=\"failures\"/>"
          "<label for=\"failures\">Failures only</label>\n<table>"
       << HtmlHeadings(results) << "<tbody>\n";
  const std::vector<bool> failing = FailingRows(results);
  std::set<std::string_view> failing_groups;
  for (std::size_t index = 0; index < failing.size(); ++index) {
    if (failing[index]) failing_groups.insert(results.rows[index].group);
  }
  const auto open_row = [](bool fails) {
    return fails ? "<tr>" : "<tr class=\"passing\">";
  };
  std::string group;
  for (std::size_t index = 0; index < results.rows.size(); ++index) {
    const Row& row = results.rows[index];
    if (row.group != group) {
      group = row.group;
      html << open_row(failing_groups.contains(group)) << "<th class=\"group\">"
           << Escaped(group) << "</th></tr>\n";
    }
    html << open_row(failing[index]) << "<th>" << Escaped(row.name) << "<small>"
         << Escaped(row.description) << "</small></th><td>"
         << Escaped(row.standing) << "<small>" << Escaped(row.section)
         << "</small></td>";
    for (std::size_t device = 0; device < results.devices.size(); ++device) {
      html << HtmlCell(results, results.Find(device, index, false))
           << HtmlCell(results, results.Find(device, index, true));
    }
    html << "</tr>\n";
  }
  html << "</tbody></table></body></html>\n";
  return html.str();
}

}  // namespace clguard::tools::check
