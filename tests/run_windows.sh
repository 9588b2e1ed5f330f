#!/bin/bash
# Cross-builds for Windows and tests under Wine. `tests/run windows` calls this.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/setup.sh

if [[ $* != "" && $* != compile ]]; then
  echo "usage: tests/run windows [compile]" >&2
  exit 2
fi

install_packages "${BUILD_PACKAGES[@]}" g++-mingw-w64-x86-64-posix googletest ninja-build python3
abseil=$(abseil_source)
# Unoptimised, because compiling takes longer than the tests.
cmake -S . -B build-windows -G Ninja --log-level=WARNING --toolchain layer/cmake/mingw.cmake \
  -DCMAKE_BUILD_TYPE=None -DCLGUARD_WERROR=ON -DCLGUARD_ABSEIL_SOURCE="$abseil"

if [[ $* == compile ]]; then
  exec cmake --build build-windows --parallel "$(nproc)" --target clguard_program
fi
install_packages wine wine64
cmake --build build-windows --parallel "$(nproc)"
ctest --test-dir build-windows --output-on-failure --no-tests=error
