# The layer itself. Each folder may use only those before it.
set(parts platform report objects timeline shutdown checks api)
foreach(part ${parts})
  add_subdirectory(${part})
endforeach()
list(TRANSFORM parts PREPEND clguard_)
# The call path then also inlines across files.
clguard_compile_as_one(${parts})

add_library(clguard SHARED entry/behind.cc entry/c_api.cc entry/layer.cc entry/recording.cc
  entry/start_turn.cc entry/startup.cc)
target_sources(clguard PRIVATE
  entry/icd2.cc entry/loader_watch.cc entry/routes.cc entry/table_calls.cc entry/tables.cc)
if(WIN32)
  target_sources(clguard PRIVATE entry/loader_watch_windows.cc)
  target_sources(clguard_api PRIVATE api/detaching.cc)
  # Lint reads these two by themselves.
  set_source_files_properties(api/detaching.cc entry/loader_watch_windows.cc
    TARGET_DIRECTORY clguard clguard_api PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
else()
  target_sources(clguard PRIVATE entry/loader_watch_linux.cc)
endif()
clguard_compile_as_one(clguard)
add_library(clguard::clguard ALIAS clguard)
target_link_libraries(clguard PRIVATE clguard_api absl::strings)
target_compile_definitions(clguard PRIVATE CLGUARD_BUILDING)
target_include_directories(clguard INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(clguard PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CLGUARD_BUILD_LIBDIR}
  RUNTIME_OUTPUT_DIRECTORY ${CLGUARD_BUILD_LIBDIR})

if(WIN32)
  # The DLL exports what is marked CLGUARD_API, and pins itself when loaded.
  return()
endif()

# nodelete: drivers keep pointers to its callbacks, and exit handlers run it.
# Bsymbolic: two copies in a process must not resolve to each other.
target_link_options(clguard PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map
  LINKER:-z,nodelete LINKER:-z,now LINKER:-Bsymbolic
  LINKER:--gc-sections LINKER:--as-needed)
if(NOT CLGUARD_SANITIZE)
  include(${CMAKE_CURRENT_LIST_DIR}/self_contained.cmake)
  clguard_link_self_contained(clguard clguard_settings ${parts})
endif()
