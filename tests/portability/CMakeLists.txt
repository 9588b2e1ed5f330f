# Patching on a hardened system, and the self-check of the exit hooks on another
# processor and another C library.

if(CLGUARD_SANITIZE)
  return()
endif()

set(sources self_check.cc ${PROJECT_SOURCE_DIR}/layer/platform/exit/linux/exit_list.cc)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ AT 0)
set(holds "^holds\nprogram\ndriver\n$")
set(declines "^declines\ndriver\nprogram\n$")

add_executable(self_check self_check.cc)
target_link_libraries(self_check PRIVATE clguard_platform)
add_test(NAME portability.native COMMAND self_check)
set_tests_properties(portability.native PROPERTIES PASS_REGULAR_EXPRESSION "${holds}")

add_executable(patch_check patch_check.cc)
target_link_libraries(patch_check PRIVATE clguard_platform)
add_test(NAME portability.patch COMMAND patch_check)
set_tests_properties(portability.patch PROPERTIES SKIP_RETURN_CODE 77)

# Further arguments are the emulator's command.
function(add_foreign_test name compiler expected)
  find_program(${name}_compiler ${compiler})
  if(${name}_compiler)
    add_custom_command(OUTPUT self_check_${name} DEPENDS ${sources} VERBATIM
      COMMAND ${${name}_compiler} -std=c++20 -O2 -fno-exceptions -fno-rtti
              -fno-threadsafe-statics -I${PROJECT_SOURCE_DIR} ${sources} -o self_check_${name})
    add_custom_target(${name}_self_check ALL DEPENDS self_check_${name})
    add_test(NAME portability.${name} COMMAND ${ARGN} ${CMAKE_CURRENT_BINARY_DIR}/self_check_${name})
  else()
    add_test(NAME portability.${name} COMMAND ${CMAKE_COMMAND} -E echo "${compiler} is not installed")
  endif()
  set_tests_properties(portability.${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "${expected}" SKIP_REGULAR_EXPRESSION "is not installed")
endfunction()

add_foreign_test(musl musl-gcc "${declines}")
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_foreign_test(aarch64 aarch64-linux-gnu-g++ "${holds}" qemu-aarch64 -L /usr/aarch64-linux-gnu)
endif()
