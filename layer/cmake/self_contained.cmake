# Links Abseil and the C++ runtime into a library, so that it needs only libc. It
# then starts on any machine, and does not choose a libstdc++ for a driver that
# is loaded after it. Further arguments are the static libraries that use Abseil.
function(clguard_link_self_contained target)
  get_target_property(type absl::strings TYPE)
  if(type STREQUAL SHARED_LIBRARY)
    # A package's targets name only its shared libraries.
    get_target_property(imported absl::strings IMPORTED)
    if(imported)
      get_target_property(shared absl::strings LOCATION)
      cmake_path(GET shared PARENT_PATH folder)
      file(GLOB archives ${folder}/libabsl_*.a)
    endif()
    # Debian compiles the archives for programs, so a library cannot have the parts
    # with thread-local variables: hash containers, locks, and the symbolizer that
    # is used where libbacktrace is missing.
    if(NOT archives OR NOT CLGUARD_BACKTRACE OR NOT CLGUARD_BACKTRACE_HEADER)
      message(WARNING "This Abseil cannot be linked statically, so lib${target}.so will need it "
                      "and libstdc++ at run time. Set CLGUARD_ABSEIL_SOURCE to Abseil's source.")
      return()
    endif()
    # These come before the shared libraries, which are then not needed.
    list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE users)
    target_link_libraries(${target} PRIVATE
      -Wl,--start-group ${users} ${archives} -Wl,--end-group)
  endif()
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/abseil_imports.cc)
  # libc comes before libm, since it has frexp and ldexp too.
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--push-state,--no-as-needed,-lc,--pop-state
    LINKER:--wrap=stderr,--wrap=nan,--wrap=nanf)
endfunction()
