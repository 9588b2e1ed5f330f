# Cross-builds for 64-bit Arm against the packages unpacked in $QEMU_LD_PREFIX.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_C_FLAGS_INIT -mbranch-protection=standard)
set(CMAKE_CXX_FLAGS_INIT -mbranch-protection=standard)
# The tests run where the kernel hands Arm programs to the emulator.
set(CMAKE_CROSSCOMPILING_EMULATOR env)

set(CMAKE_FIND_ROOT_PATH $ENV{QEMU_LD_PREFIX} /usr/lib/gcc-cross)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
