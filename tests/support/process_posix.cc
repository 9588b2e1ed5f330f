#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace clguard::test {
namespace {

std::vector<std::string> Variables(const Environment& environment) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    if (!environment.contains(name) && !name.starts_with("CLGUARD_") &&
        !name.starts_with("FAKECL_") && !name.starts_with("OCL_ICD_") &&
        !name.starts_with("OPENCL_")) {
      variables.emplace_back(text);
    }
  }
  for (const auto& [name, value] : environment) {
    variables.emplace_back(name).append("=").append(value);
  }
  return variables;
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) {
    pointers[i] = const_cast<char*>(strings[i].c_str());
  }
  return pointers;
}

// Output goes to files: a grandchild that keeps a pipe open would block us.
pid_t Spawn(const std::vector<std::string>& command,
            const Environment& environment, const TempFolder& folder) {
  // Many children crash on purpose.
  const rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  constexpr int kWrite = O_WRONLY | O_CREAT | O_APPEND;
  const std::string out = folder / "out";
  const std::string err = folder / "err";
  posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, 1, out.c_str(), kWrite, 0600);
  posix_spawn_file_actions_addopen(&files, 2, err.c_str(), kWrite, 0600);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t child = 0;
  const int error = posix_spawnp(&child, command.at(0).c_str(), &files,
                                 &attributes, Pointers(command).data(),
                                 Pointers(Variables(environment)).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), command[0]);
  return child;
}

}  // namespace

const char kListSeparator = ':';

Outcome RunProcess(const std::vector<std::string>& command,
                   const Environment& environment, double timeout_seconds) {
  const TempFolder folder;
  const pid_t child = Spawn(command, environment, folder);
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::duration<double>(timeout_seconds);
  Outcome outcome;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      outcome.timed_out = true;
      kill(-child, SIGKILL);
    }
    usleep(1000);
  }
  if (WIFEXITED(status)) outcome.status = WEXITSTATUS(status);
  if (WIFSIGNALED(status) && !outcome.timed_out)
    outcome.signal = WTERMSIG(status);
  outcome.out = ReadFile(folder / "out");
  outcome.err = ReadFile(folder / "err");
  return outcome;
}

std::string ThisProgram() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

std::string MakeTempFolder() {
  std::string path = std::filesystem::temp_directory_path() / "cltest-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), path);
  }
  return path;
}

}  // namespace clguard::test
