#!/bin/bash
# Cross-builds for Windows and tests under Wine. `tests/run windows` calls this.
set -euo pipefail
cd "$(dirname "$0")/.."
source tests/setup.sh

if [[ ! $* =~ ^(|quick|compile|dll|lint)$ ]]; then
  echo "usage: tests/run windows [quick|compile|dll|lint]" >&2
  exit 2
fi

install_packages "${BUILD_PACKAGES[@]}" g++-mingw-w64-x86-64-posix googletest lld llvm \
  ninja-build python3

# Unoptimised, because compiling takes longer than the tests. Such objects have so
# many sections that GNU's ar and ld would take minutes.
cmake -S . -B build-windows -G Ninja --log-level=WARNING --toolchain layer/cmake/mingw.cmake \
  -DCMAKE_BUILD_TYPE=None -DCLGUARD_WERROR=ON -DCLGUARD_ABSEIL_SOURCE="$(abseil_source)" \
  -DCMAKE_AR="$(command -v llvm-ar)" -DCMAKE_RANLIB="$(type -P true)" \
  -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS="-B$PWD/tests/windows/lld -fno-use-linker-plugin"

build() { cmake --build build-windows --parallel "$(nproc)" "$@"; }

case $* in
  lint)
    install_packages clang-tidy
    # Clang knows neither GCC's precompiled headers, nor this flag, nor its "-posix" folder.
    mkdir -p build-windows/lint
    sed -E 's/ -fno-keep-inline-dllexport//; s/ -Winvalid-pch -include [^ ]+//' \
      build-windows/compile_commands.json >build-windows/lint/compile_commands.json
    cxx=$(x86_64-w64-mingw32-g++-posix -print-file-name=include)/c++
    # Only the files that the Linux build leaves out.
    tidy build-windows/lint -extra-arg=--target=x86_64-w64-mingw32 \
      -extra-arg={-isystem"$cxx",-isystem"$cxx/x86_64-w64-mingw32"} \
      '/(clguard_platform\.dir/.*|(platform|tests)/windows/\w+\.cc|(\w+_windows|detaching)\.cc)$'
    ;;
  dll) build --target clguard ;;
  compile) build --target clguard_program ;;
  *)
    install_packages wine wine64
    export CLGUARDTEST_REAL=$CACHE/windows
    tests/windows/real/build.sh "$CLGUARDTEST_REAL" all
    if [[ $* == quick ]]; then
      build --target windows_quick
      set -- --tests-regex quick
    else
      install_packages clang # It can write a PDB.
      build
    fi
    ctest --test-dir build-windows --output-on-failure --no-tests=error "$@"
    ;;
esac
