// Turns a journal's callers into places in the source. The journal has only
// offsets, so this needs the very build of each program or library.

#ifndef CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_PLACES_H_
#define CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_PLACES_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "layer/report/journal_format.h"

namespace clguard::tools::explain {

class Places {
 public:
  // `binaries` are files, or folders of them, to try before the recorded paths.
  Places(const journal::File& file, std::vector<std::string> binaries)
      : file_(file), binaries_(std::move(binaries)) {}

  // Such as "solver.cc:88", or "solver+0x1a2b" if there are no lines. It looks
  // past the frames of wrappers such as opencl.hpp.
  const std::string& Of(journal::Caller caller);

  // Sentences on the modules that it has been asked about, and has no file for.
  const std::set<std::string>& missing() const { return missing_; }

 private:
  std::string Look(journal::Caller caller);
  const std::string& FileOf(const journal::Module& module);

  const journal::File& file_;
  std::vector<std::string> binaries_;
  std::map<journal::Caller, std::string> places_;
  std::map<const journal::Module*, std::string> files_;
  std::set<std::string> missing_;
};

}  // namespace clguard::tools::explain

#endif  // CLGUARD_LAYER_TOOLS_CLI_EXPLAIN_PLACES_H_
