# Installs what the tests and the demo need. Source it from the project's root.
# shellcheck shell=bash

BUILD_PACKAGES=(
  ca-certificates cmake g++ make libabsl-dev libcli11-dev nlohmann-json3-dev
  ocl-icd-opencl-dev opencl-c-headers
)
TEST_PACKAGES=(
  "${BUILD_PACKAGES[@]}" ccache dpkg-dev file git libbenchmark-dev libgmock-dev libgtest-dev
  ninja-build pkg-config python3
)

# A miss in the compiler cache then costs no run of the preprocessor.
export CCACHE_DEPEND=1

# Downloads stay here between runs.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/clguard

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_lists() {
  as_root apt-get update -qq >&2 || true # One unrelated source may be down.
}

# Installs those of the Debian or Ubuntu packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "No apt-get here. Install the equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  local install=(
    as_root env DEBIAN_FRONTEND=noninteractive
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=600 "${missing[@]}"
  )
  # The lists may be missing or stale.
  "${install[@]}" &>/dev/null || { update_lists && "${install[@]}" >/dev/null; }
}

# Prints the folder of an unpacked source package. It has apt lists of its own,
# so the system's sources stay as they are.
source_package() {
  local name=$1 apt=$CACHE/apt folder=$CACHE/$1
  if [[ ! -d $folder ]]; then
    install_packages dpkg-dev
    rm -rf "$apt"
    mkdir -p "$apt"/{lists/partial,sources,download}
    local file
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
      [[ -f $file ]] || continue
      sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" |
        awk '!/^deb-src / || !seen[$0]++' >"$apt/sources/${file##*/}"
    done
    local options=(
      -qq -o Dir::Etc::sourcelist=/dev/null -o "Dir::Etc::sourceparts=$apt/sources"
      -o "Dir::State::lists=$apt/lists" -o "Dir::Cache=$apt" -o APT::Sandbox::User="$(id -un)"
    )
    # Third-party repositories often have no sources, which is no matter.
    apt-get "${options[@]}" update &>/dev/null || true
    (cd "$apt/download" && apt-get "${options[@]}" source "$name" >/dev/null) || return
    mv "$apt/download/$name"-*/ "$folder"
  fi
  echo "$folder"
}

# For the builds with another toolchain.
abseil_source() { source_package abseil; }

# Prints the folder of a package that is only unpacked, so that it registers nothing.
unpacked_package() {
  local folder=$CACHE/$1 download=(apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1")
  if [[ ! -d $folder ]]; then
    rm -rf "$folder.part"
    mkdir -p "$folder.part"
    (cd "$folder.part" && { "${download[@]}" || { update_lists && "${download[@]}"; }; } &&
      dpkg-deb -x ./*.deb . && rm ./*.deb) >&2 || return
    mv "$folder.part" "$folder"
  fi
  echo "$folder"
}

# Prints ruff's path. Debian 12 has no package of it.
find_ruff() {
  local prefix=$CACHE/ruff
  if command -v micromamba >/dev/null; then
    [[ -x $prefix/bin/ruff ]] ||
      micromamba create -y -q -p "$prefix" --override-channels -c conda-forge ruff=0.16 >&2 || return
    echo "$prefix/bin/ruff"
  elif ! command -v ruff; then
    echo "Install ruff, or micromamba to fetch it." >&2
    return 1
  fi
}

# Lists interpreters whose frames differ from the system's in CLGUARDTEST_PYTHONS.
install_pythons() {
  if ! command -v micromamba >/dev/null || [[ $(uname -m) != x86_64 ]]; then
    echo "Further Pythons need micromamba on x86-64: only the system's is tested." >&2
    return
  fi
  local choice prefix
  for choice in '3.15.*=*_cp315' '3.14.*=*_cp314t'; do
    prefix=$CACHE/python-${choice##*_}
    [[ -x $prefix/bin/python ]] ||
      micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "python=$choice" >&2
    export CLGUARDTEST_PYTHONS="${CLGUARDTEST_PYTHONS:-} $prefix/bin/python"
  done
}

# Runs clang-tidy on a configured build: tidy FOLDER [RUN-CLANG-TIDY ARGUMENTS...]
tidy() {
  run-clang-tidy -quiet -j "$(nproc)" -p "$@" >"$1/clang-tidy.log" 2>&1 ||
    { grep -v '^clang-tidy\|warnings generated' "$1/clang-tidy.log"; return 1; }
}

# Makes a folder that selects one driver: add_driver NAME LIBRARY [NAME=VALUE...]
add_driver() {
  local folder=$CLGUARDTEST_DRIVERS/$1
  mkdir -p "$folder"
  echo "$2" >"$folder/$1.icd"
  { (($# < 3)) || printf '%s\n' "${@:3}"; } >"$folder/env"
}

# A driver from conda-forge: add_conda_driver NAME PACKAGE
add_conda_driver() {
  local prefix=$CACHE/$1
  if [[ ! -d $prefix/cxx ]]; then
    rm -rf "$prefix"
    micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$2" >&2
    # It needs its own libstdc++, but must not bring its own loader along.
    mkdir "$prefix/cxx"
    ln -s ../lib/libstdc++.so.6 "$prefix/cxx/"
  fi
  add_driver "$1" "$(cat "$prefix"/etc/OpenCL/vendors/*.icd)" "LD_LIBRARY_PATH=$prefix/cxx"
}

# Intel's GPU driver, simulating its hardware: kernels compute nothing. It is
# only unpacked, because its package would register it for every program.
add_intel_gpu_driver() {
  local prefix=$CACHE/intel-gpu package
  install_packages libclang-cpp14
  if [[ ! -d $prefix ]]; then
    rm -rf "$prefix.part"
    mkdir -p "$prefix.part"
    local download=(
      apt-get -qq -o APT::Sandbox::User="$(id -un)" download intel-opencl-icd libigc1
      libigdfcl1 libigdgmm12 libllvmspirvlib14 libopencl-clang14
    )
    # The lists are missing or stale if nothing had to be installed.
    (cd "$prefix.part" && { "${download[@]}" || { update_lists && "${download[@]}"; }; }) >&2
    for package in "$prefix.part"/*.deb; do
      dpkg-deb -x "$package" "$prefix.part"
      rm "$package"
    done
    mv "$prefix.part" "$prefix"
  fi
  local libraries=$prefix/usr/lib/x86_64-linux-gnu
  add_driver intel-gpu "$libraries/intel-opencl/libigdrcl.so" "LD_LIBRARY_PATH=$libraries" \
    NEOReadDebugKeys=1 SetCommandStreamReceiver=1 ProductFamilyOverride=tgllp \
    AUBDumpCaptureFileName=/dev/null CLSCENARIO_IGNORE_RESULTS=1
}

# Lists two loaders that have no layer support, and one that knows cl_khr_icd 2.0,
# in the folder $1, and exports that as CLGUARDTEST_LOADERS.
install_loaders() {
  export CLGUARDTEST_LOADERS=$1
  if ! command -v micromamba >/dev/null || [[ $(uname -m) != x86_64 ]]; then
    echo "The other loaders need micromamba on x86-64: their tests are skipped." >&2
    return
  fi
  local choice name prefix loader
  for choice in nvidia:cuda-opencl ocl-icd-2.2:ocl-icd=2.2.13 ocl-icd-2.3:ocl-icd=2.3.4; do
    name=${choice%:*} prefix=$CACHE/loader-${choice%:*}
    [[ -d $prefix/conda-meta ]] || micromamba create -y -q -p "$prefix" --no-deps \
      --override-channels -c conda-forge "${choice#*:}" >&2
    loader=$(realpath -e "$(find "$prefix" -name libOpenCL.so.1 -print -quit)")
    mkdir -p "$1/$name"
    ln -sf "$loader" "$1/$name/libOpenCL.so.1"
  done
}

# Installs the real drivers, lists them in the folder $1, and exports that as
# CLGUARDTEST_DRIVERS. Fails if one of them does not show a device, so that its
# tests cannot be skipped unnoticed.
install_drivers() {
  install_packages clinfo mesa-opencl-icd oclgrind pocl-opencl-icd
  export CLGUARDTEST_DRIVERS=$1
  rm -rf "$CLGUARDTEST_DRIVERS"
  add_driver pocl "$(cat /etc/OpenCL/vendors/pocl.icd)"
  add_driver oclgrind "$(find /usr/lib -name liboclgrind-rt-icd.so -print -quit)"
  add_driver rusticl "$(cat /etc/OpenCL/vendors/rusticl.icd)" LP_CL=1 RUSTICL_ENABLE=llvmpipe
  if command -v micromamba >/dev/null && [[ $(uname -m) == x86_64 ]]; then
    add_conda_driver pocl7 pocl-cpu=7.1
    add_conda_driver intel intel-opencl-rt
  else
    echo "PoCL 7.1 and Intel's runtime need micromamba on x86-64: their tests are skipped." >&2
  fi
  # Other releases have other versions of the driver, which need other packages.
  if [[ $(uname -m) == x86_64 ]] && grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then
    add_intel_gpu_driver
  else
    echo "Intel's GPU driver needs Debian 12 on x86-64: its tests are skipped." >&2
  fi

  local folder settings
  for folder in "$CLGUARDTEST_DRIVERS"/*; do
    mapfile -t settings <"$folder/env"
    if [[ $(env "${settings[@]}" OCL_ICD_VENDORS="$folder" clinfo --list) != *Device* ]]; then
      echo "The driver ${folder##*/} is installed but shows no device." >&2
      return 1
    fi
  done
}
