# Lifetime scripts: their text, model and generator, and the two programs that
# play and record them.

add_library(clguard_script_text STATIC script.cc text.cc)
target_link_libraries(clguard_script_text PUBLIC clguard_options)

add_library(clguard_scripts STATIC
  generator/draft.cc generator/generator.cc generator/motifs.cc generator/moves.cc
  model/contents.cc model/data.cc model/objects.cc model/order.cc model/steps.cc)
target_link_libraries(clguard_scripts PUBLIC clguard_script_text)

find_package(OpenCL REQUIRED)
add_library(clguard_playing STATIC
  player/calls.cc player/checks.cc player/create.cc player/enqueue.cc player/limits.cc
  player/pages.cc player/player.cc)
target_link_libraries(clguard_playing PUBLIC clguard_scripts scenario_rig)

clguard_compile_as_one(clguard_script_text clguard_scripts clguard_playing)
# <windows.h> has macros for names that the others use.
set_source_files_properties(player/pages.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

set(destination ${CMAKE_INSTALL_LIBEXECDIR}/clguard)
add_executable(clguard-player player/main.cc)
set_target_properties(clguard-player PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${destination})
add_scenario_part(clguard-player clguard_playing clguard_scenarios)
clguard_speak_utf8(clguard-player)

add_library(clguard_record MODULE
  recorder/call.cc recorder/log.cc recorder/rules.cc recorder/state.cc
  recorder/summary.cc recorder/table.cc recorder/timeline.cc)
target_link_libraries(clguard_record PRIVATE clguard_script_text)
clguard_compile_as_one(clguard_record)
set_target_properties(clguard_record PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CLGUARD_BUILD_LIBDIR})
if(WIN32)
  install(TARGETS clguard_record DESTINATION ${CMAKE_INSTALL_BINDIR})
else()
  # It is loaded into other people's programs, and must not choose their libstdc++.
  target_link_options(clguard_record PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--gc-sections,--as-needed,--exclude-libs,ALL,-z,nodelete
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/recorder/exports.map)
  install(TARGETS clguard_record DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

# Only the command needs these, and compiles them with its own sources.
add_library(clguard_reducing INTERFACE)
target_sources(clguard_reducing INTERFACE
  c_program/statements.cc c_program/writer.cc reducer.cc)
target_link_libraries(clguard_reducing INTERFACE clguard_scripts absl::strings)
