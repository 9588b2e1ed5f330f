# Most of the build's time would go into parsing the same headers: on Windows,
# cl_icd.h brings in all of Direct3D's.
set(standard_headers <algorithm> <array> <atomic> <chrono> <filesystem> <functional>
    <map> <memory> <mutex> <optional> <span> <sstream> <string> <thread> <vector>)
file(CONFIGURE OUTPUT empty.cc CONTENT "")
function(share_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "HEADERS;TARGETS")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PRIVATE clguard_options)
  target_precompile_headers(${name} PRIVATE ${standard_headers} ${_HEADERS})
  foreach(target ${_TARGETS})
    target_precompile_headers(${target} REUSE_FROM ${name})
  endforeach()
endfunction()
share_headers(layer_headers HEADERS <CL/cl_icd.h> TARGETS
  clguard clguard_api clguard_objects clguard_platform clguard_report clguard_settings
  clguard_shutdown clguard_timeline fakecl_objects)
share_headers(tool_headers HEADERS <fstream> <random> TARGETS
  clguard_process clguard_program clguard_scenarios clguard-scenario
  clguard-scenario-dlls scenario_base scenario_library_code scenario_main scenario_rig)

if(CLGUARD_ABSEIL_SOURCE)
  target_precompile_headers(absl_log_severity PRIVATE
    <algorithm> <chrono> <functional> <map> <memory> <mutex> <ostream> <string> <vector>)
  foreach(part base demangle_internal int128 str_format_internal strings strings_internal time
          time_zone civil_time throw_delegate)
    target_precompile_headers(absl_${part} REUSE_FROM absl_log_severity)
  endforeach()
endif()

# As one unoptimised unit, each has more sections than a plain object file holds.
foreach(target clguard_api clguard_program)
  target_compile_options(${target} PRIVATE -Wa,-mbig-obj)
endforeach()

# What the Khronos loader of Debian 13 cannot show.
add_library(test_loader MODULE loader.cc)
target_link_libraries(test_loader PRIVATE clguard_options)
target_precompile_headers(test_loader REUSE_FROM layer_headers)
set_target_properties(test_loader PROPERTIES OUTPUT_NAME OpenCL LIBRARY_OUTPUT_DIRECTORY loader)

# One copy is linked, and the other is loaded and unloaded.
add_library(test_late SHARED late.cc)
add_library(scenario_late MODULE late.cc)
find_package(OpenCL REQUIRED)
foreach(target test_late scenario_late)
  target_link_libraries(${target} PRIVATE clguard_options OpenCL::OpenCL)
endforeach()

add_executable(windows_programs programs.cc)
target_link_libraries(windows_programs PRIVATE scenario_main scenario_rig test_late)
target_compile_options(windows_programs PRIVATE -g1)

add_executable(no_dll no_dll.cc)
target_link_libraries(no_dll PRIVATE scenario_main scenario_rig)

add_library(test_early SHARED early.cc)
target_link_libraries(test_early PRIVATE clguard_options OpenCL::OpenCL)
add_executable(starts_early starts_early.c)
target_link_libraries(starts_early PRIVATE test_early)

# clguard.exe takes longer to build than the quick tests may.
add_executable(guarded guarded.cc)
target_link_libraries(guarded PRIVATE clguard_process)
target_precompile_headers(guarded REUSE_FROM tool_headers)

add_custom_target(windows_quick DEPENDS clguard clguard-scenario-dlls fakecl guarded
  scenario_late scenario_plugin starts_early windows_programs)

add_executable(stale_handles stale_handles.cc ../api/kinds.cc ../api/session.cc)
target_link_libraries(stale_handles PRIVATE clguard_options OpenCL::OpenCL)
clguard_compile_as_one(stale_handles)

add_library(logging_layer MODULE ../support/other_layer.cc)
target_link_libraries(logging_layer PRIVATE clguard_options)
target_compile_definitions(logging_layer PRIVATE LOGGING_LAYER)

# Debian's GoogleTest libraries are for Linux, but it ships the source too.
find_path(gtest src/gtest-all.cc REQUIRED
          PATHS /usr/src/googletest/googletest NO_CMAKE_FIND_ROOT_PATH)
add_library(gtest_main STATIC ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc)
target_include_directories(gtest_main SYSTEM PUBLIC ${gtest}/include ${gtest})
add_executable(unit_test ../unit/unit_test.cc)
target_link_libraries(unit_test PRIVATE clguard_objects gtest_main)
target_compile_definitions(unit_test PRIVATE CLGUARDTEST_DOCS="${PROJECT_SOURCE_DIR}/docs")

find_package(Python3 REQUIRED COMPONENTS Interpreter)
foreach(part quick windows)
  add_test(NAME ${part} COMMAND ${Python3_EXECUTABLE} -B
    ${CMAKE_CURRENT_SOURCE_DIR}/test_${part}.py ${PROJECT_BINARY_DIR} -v)
endforeach()
