# The two small libraries that lead a program to the layer.

if(WIN32)
  file(STRINGS ../api/entry_points.def entries REGEX "^CLGUARD_ENTRY")
  list(TRANSFORM entries REPLACE "^CLGUARD_ENTRY\\(([A-Za-z0-9]+).*" "\\1")
  list(JOIN entries "\n" entries)
  file(CONFIGURE OUTPUT stand_in.def CONTENT "EXPORTS\nclguard_stand_in\n${entries}\n")
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/stand_in.def)
  set(folder ${CMAKE_INSTALL_BINDIR}/clguard)
else()
  set(folder ${CMAKE_INSTALL_LIBDIR}/clguard)
endif()

# In a folder of its own, so that only a program that is sent there finds it.
add_library(clguard_stand_in SHARED stand_in.cc ${exports})
target_link_libraries(clguard_stand_in PRIVATE clguard_options clguard)
set_target_properties(clguard_stand_in PROPERTIES
  OUTPUT_NAME OpenCL SOVERSION 1 VISIBILITY_INLINES_HIDDEN OFF
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/..
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
install(TARGETS clguard_stand_in RUNTIME DESTINATION ${folder} LIBRARY DESTINATION ${folder})
if(WIN32)
  return()
endif()

# Both are loaded into other people's programs, and must not choose their libstdc++.
set(self_contained -static-libstdc++ -static-libgcc
  LINKER:--gc-sections,--as-needed,--exclude-libs,ALL,-z,nodelete)
target_link_options(clguard_stand_in PRIVATE ${self_contained}
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/stand_in.map)

add_library(clguard_elf_file STATIC ../platform/os/linux/elf_file.cc)
target_link_libraries(clguard_elf_file PUBLIC clguard_options)

add_library(clguard_preload MODULE
  preload/preload.cc preload/isolate.cc preload/scope_library.cc
  ../platform/os/linux/elf_image.cc ../platform/os/linux/fork_guard.cc
  ../platform/os/linux/libc.cc ../platform/os/linux/threads.cc)
target_link_libraries(clguard_preload PRIVATE clguard_elf_file)
target_link_options(clguard_preload PRIVATE ${self_contained}
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)
target_compile_options(clguard_preload PRIVATE -O2)
set_target_properties(clguard_preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CLGUARD_BUILD_LIBDIR})
clguard_compile_as_one(clguard_preload)
install(TARGETS clguard_preload DESTINATION ${CMAKE_INSTALL_LIBDIR})
