#!/bin/bash
# Cross-builds for 64-bit Arm and runs the API and exit tests under qemu-user.
# Arguments go to api_test. `tests/run aarch64` calls this.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/setup.sh

ARM_PACKAGES=(
  libabsl-dev libc6 libgcc-s1 libgmock-dev libgtest-dev libstdc++6 nlohmann-json3-dev
  ocl-icd-libopencl1 ocl-icd-opencl-dev opencl-c-headers
)

# Prints the folder in which they are unpacked. With apt lists of its own, the
# system needs no second architecture.
arm_root() {
  local root=$CACHE/arm64
  if [[ ! -d $root ]]; then
    rm -rf "$root.part"
    mkdir -p "$root.part/apt/lists/partial"
    (
      cd "$root.part/apt"
      options=(
        -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::Cache=$PWD"
        -o "Dir::State::lists=$PWD/lists" -o Dir::State::status=/dev/null
        -o APT::Sandbox::User="$(id -un)"
      )
      apt-get "${options[@]}" update || true # One unrelated source may be down.
      abseil=$(apt-cache "${options[@]}" depends libabsl-dev | grep -om1 'libabsl2[0-9a-z]*')
      apt-get "${options[@]}" download "${ARM_PACKAGES[@]}" "$abseil" || exit
      for package in *.deb; do dpkg-deb -x "$package" .. || exit; done
    ) >&2 || return
    rm -r "$root.part/apt"
    mv "$root.part" "$root"
  fi
  echo "$root"
}

install_packages ca-certificates ccache cmake g++-aarch64-linux-gnu ninja-build python3
QEMU_LD_PREFIX=$(arm_root)
qemu=$(unpacked_package qemu-user-static)/usr/bin/qemu-aarch64-static
# It has branch protection, and signs pointers in a way that is quick to emulate.
export QEMU_LD_PREFIX QEMU_CPU=max,pauth-impdef=on

cmake -S . -B build-aarch64 -G Ninja --log-level=WARNING -DCLGUARD_WERROR=ON -DCLGUARD_TOOLS=OFF \
  --toolchain tests/portability/aarch64.cmake -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache
cmake --build build-aarch64 --parallel "${JOBS:-$(nproc)}" \
  --target api_test fakecl_compiler patch_check

"$qemu" build-aarch64/tests/portability/patch_check

# The emulator has no seccomp, which two tests need. The others repeat for too long.
left_out=Hooks.HoldWhereOneWay*:Hooks.OffOrAfter*:Messages.AMillionRepeats*:Watchdog.*

# The tests start further programs, so the kernel must know the emulator. Since
# Linux 6.7 that can hold for one namespace alone.
elf='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
# shellcheck disable=SC2016 # The inner shell expands these.
exec unshare --user --map-root-user --mount bash -euc '
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc ||
    { echo "tests/run aarch64 needs Linux 6.7 or later, with user namespaces." >&2; exit 1; }
  printf %s "$1" >/proc/sys/fs/binfmt_misc/register
  exec "${@:2}"' bash ":aarch64:M::$elf:$mask:$qemu:" \
  build-aarch64/tests/api/api_test --gtest_filter="-$left_out" "$@"
