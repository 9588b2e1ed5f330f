#!/bin/bash
# Cross-builds for Windows and tests under Wine. `tests/run windows` calls this.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/setup.sh

if [[ $* != "" && $* != compile && $* != dll && $* != lint ]]; then
  echo "usage: tests/run windows [compile|dll|lint]" >&2
  exit 2
fi

install_packages "${BUILD_PACKAGES[@]}" g++-mingw-w64-x86-64-posix googletest ninja-build python3
abseil=$(abseil_source)

# configure FOLDER [CMAKE ARGUMENTS...]
# Unoptimised, because compiling takes longer than the tests.
configure() {
  cmake -S . -B "$1" -G Ninja --log-level=WARNING --toolchain layer/cmake/mingw.cmake \
    -DCMAKE_BUILD_TYPE=None -DCLGUARD_WERROR=ON -DCLGUARD_ABSEIL_SOURCE="$abseil" "${@:2}"
}

if [[ $* == lint ]]; then
  install_packages clang-tidy
  # Clang knows neither GCC's precompiled headers, nor this flag, nor its "-posix" folder.
  configure build-windows-lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
  sed -i 's/ -fno-keep-inline-dllexport//' build-windows-lint/compile_commands.json
  cxx=$(x86_64-w64-mingw32-g++-posix -print-file-name=include)/c++
  # Only the files that the Linux build leaves out.
  tidy build-windows-lint -extra-arg=--target=x86_64-w64-mingw32 \
    -extra-arg={-isystem"$cxx",-isystem"$cxx/x86_64-w64-mingw32"} \
    '/(clguard_platform\.dir/.*|(platform|tests)/windows/\w+\.cc|\w+_windows\.cc)$'
  exit
fi

configure build-windows
if [[ $* == dll ]]; then
  exec cmake --build build-windows --parallel "$(nproc)" --target clguard
elif [[ $* == compile ]]; then
  exec cmake --build build-windows --parallel "$(nproc)" --target clguard_program
fi
install_packages wine wine64
cmake --build build-windows --parallel "$(nproc)"
ctest --test-dir build-windows --output-on-failure --no-tests=error
