#!/bin/bash
# Cross-builds a real loader and a real driver for the tests, from the source
# packages of Debian 13:
#
#   FOLDER/khronos/OpenCL.dll     the Khronos loader, unchanged
#   FOLDER/unelevated/OpenCL.dll  the same, told that the process is not elevated.
#                                 Under Wine each one is.
#   FOLDER/layerless/OpenCL.dll   that one with its support for layers left out
#   FOLDER/pocl.dll               PoCL's CPU device, with no compiler
#
# What is there already is kept, until a file of this folder changes.
set -euo pipefail
recipe=$(realpath "$(dirname "$0")")
source "$recipe/../../setup.sh"

if (($# != 2)) || [[ $2 != loaders && $2 != all ]]; then
  echo "usage: build.sh FOLDER loaders|all" >&2
  exit 2
fi
mkdir -p "$1"
cd "$1"
version=$(cat "$recipe"/* | sha256sum)
if [[ $(cat version 2>/dev/null) != "$version" ]]; then
  rm -rf source khronos unelevated layerless pocl.dll
  echo "$version" >version
fi
gcc=x86_64-w64-mingw32-gcc-posix

# apt, with lists of its own: the system may be another release.
trixie_apt() {
  apt-get -qq -o Dir::Etc::sourcelist="$PWD/trixie.list" -o Dir::Etc::sourceparts=/dev/null \
    -o Dir::State::lists="$PWD/lists" -o Dir::Cache="$PWD" -o APT::Sandbox::User="$(id -un)" "$@"
}

# Debian's mirror: the one that this system uses, unless CLGUARDTEST_MIRROR says.
# shellcheck disable=SC2016
mirror() {
  if [[ ${CLGUARDTEST_MIRROR:-} ]]; then
    echo "$CLGUARDTEST_MIRROR"
  elif ! apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$'; then
    echo "apt knows no mirror of Debian. Name one in CLGUARDTEST_MIRROR." >&2
    return 1
  fi
}

# Makes source/pocl, source/icd-loader and source/headers.
fetch() (
  install_packages debian-archive-keyring
  rm -rf download
  mkdir -p download/{lists/partial,source}
  cd download
  url=$(mirror)
  printf "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${url//%/%%} %s main\n" \
    trixie trixie-backports >trixie.list
  trixie_apt update
  for package in pocl/trixie khronos-opencl-{icd-loader,headers}/trixie-backports; do
    trixie_apt source --download-only "$package" >/dev/null
    name=${package%/*}
    tar -xf "$name"_*.orig.tar.?z --strip-components=1 --one-top-level="source/${name#khronos-opencl-}"
  done
  mv source ..
  rm -rf ../download
)

build_loaders() (
  cd source/icd-loader
  : >icd_cmake_config.h
  flags=(-w -I. -Iinclude -Iloader -I../headers -DCL_TARGET_OPENCL_VERSION=300
    -DCL_NO_NON_ICD_DISPATCH_EXTENSION_PROTOTYPES -DCL_ENABLE_LOADER_MANAGED_DISPATCH
    -DOPENCL_ICD_LOADER_VERSION_{MAJOR=3,MINOR=0,REV=7})
  # As one unit, since most of the time goes into windows.h.
  printf '#include "%s.c"\n' windows/icd_windows{,_apppackage,_dxgk,_hkr} \
    icd{,_dispatch,_dispatch_generated} >all.c
  $gcc "${flags[@]}" -c all.c -o layers.o -DCL_ENABLE_LAYERS
  $gcc "${flags[@]}" -c all.c -o no_layers.o
  $gcc "${flags[@]}" -c loader/windows/icd_windows_envvars.c -o careful.o
  sed 's/if (khrIcd_IsHighIntegrityLevel())/if (0)/' loader/windows/icd_windows_envvars.c |
    $gcc "${flags[@]}" -c -xc - -o trusting.o
  # link NAME OBJECTS...
  link() {
    mkdir -p "../../$1"
    $gcc -shared -static -o "../../$1/OpenCL.dll" "${@:2}" loader/windows/OpenCL.def \
      -lcfgmgr32 -lole32 -lruntimeobject
  }
  link khronos layers.o careful.o
  link unelevated layers.o trusting.o
  link layerless no_layers.o trusting.o
)

build_pocl() (
  cd source/pocl
  # Headers that it includes and, in this build, does not use.
  mkdir -p shim/{sys,netinet}
  touch shim/{alloca,dlfcn,netdb,netinet/in,sys/socket,sys/un}.h
  # It replaces C99's printf with Microsoft's old one.
  sed -i -E '/^# *define (snprintf|PRI[a-zA-Z]+(64|PTR)) /d; s/"Iu"/"zu"/' \
    include/vccompat.hpp lib/CL/pocl_debug.h
  cp "$recipe/machine.c" lib/CL/devices/topology/pocl_topology.c
  cp "$recipe/posix.h" shim/
  cflags="-w -DWIN32_LEAN_AND_MEAN -DNOMINMAX -D__USE_MINGW_ANSI_STDIO -I$PWD/shim"
  # shellcheck disable=SC2086
  $gcc $cflags shim/posix.h
  cflags+=" -include posix.h"
  echo "EXPORTS clGetExtensionFunctionAddress" >pocl.def
  PKG_CONFIG_LIBDIR=/nonexistent cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_SYSTEM_{NAME=Windows,PROCESSOR=x86_64} \
    -DCMAKE_{C_COMPILER=$gcc,CXX_COMPILER=${gcc/gcc/g++},RC_COMPILER=x86_64-w64-mingw32-windres} \
    -DCMAKE_FIND_ROOT_PATH=/nonexistent -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY \
    -DCMAKE_{C,CXX}_FLAGS="$cflags" \
    -DCMAKE_SHARED_LINKER_FLAGS="-static -Wl,--wrap=__mingw_aligned_malloc,--wrap=free $PWD/pocl.def" \
    -DDEFAULT_ENABLE_{ICD=ON,HWLOC=OFF,IPO=OFF} -DHOST_DEVICE_BUILD_HASH=windows \
    -DENABLE_{LLVM,LOADABLE_DRIVERS,POCLCC,EXAMPLES,TESTS}=OFF &&
    cmake --build build --parallel "$(nproc)" --target pocl &&
    cp build/lib/CL/libpocl.dll ../../pocl.dll
)

[[ -d source ]] || fetch
[[ -f layerless/OpenCL.dll ]] || build_loaders
if [[ $2 == all && ! -f pocl.dll ]]; then
  build_pocl &>pocl.log || { tail -n 40 pocl.log >&2; exit 1; }
fi
