# Other people's programs must give the same results with the layer as without.

if(CLGUARD_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

set(environment PYTHONDONTWRITEBYTECODE=1)

# A client that cannot be built here is skipped by compare.py, with the reason.
find_package(OpenCL REQUIRED)
find_path(CLGUARD_BOOST_HEADERS boost/compute.hpp)
if(CLGUARD_BOOST_HEADERS)
  add_executable(boost_compute_client boost_compute_client.cc)
  target_include_directories(boost_compute_client SYSTEM PRIVATE ${CLGUARD_BOOST_HEADERS})
  target_link_libraries(boost_compute_client PRIVATE clguard_options OpenCL::OpenCL)
  target_compile_options(boost_compute_client PRIVATE -O0)
  list(APPEND environment CLGUARDTEST_BOOST_CLIENT=$<TARGET_FILE:boost_compute_client>)
endif()

# tests/scripts records this one.
find_path(CLGUARD_VIENNACL_HEADERS viennacl/vector.hpp)
if(CLGUARD_VIENNACL_HEADERS)
  add_executable(viennacl_client viennacl_client.cc)
  target_include_directories(viennacl_client SYSTEM PRIVATE ${CLGUARD_VIENNACL_HEADERS})
  target_link_libraries(viennacl_client PRIVATE clguard_options OpenCL::OpenCL)
  target_compile_definitions(viennacl_client PRIVATE VIENNACL_WITH_OPENCL)
endif()

find_package(Java 17 COMPONENTS Development)
find_file(CLGUARD_JNA_JAR jna.jar PATHS /usr/share/java)
if(Java_FOUND AND CLGUARD_JNA_JAR)
  add_custom_command(OUTPUT JvmClient.class DEPENDS JvmClient.java VERBATIM
    COMMAND ${Java_JAVAC_EXECUTABLE} -cp ${CLGUARD_JNA_JAR} -d .
            ${CMAKE_CURRENT_SOURCE_DIR}/JvmClient.java)
  add_custom_target(jvm_client ALL DEPENDS JvmClient.class)
  list(APPEND environment CLGUARDTEST_JVM_CLIENT=${CMAKE_CURRENT_BINARY_DIR}:${CLGUARD_JNA_JAR})
endif()

set(CLGUARD_CLIENT_ENVIRONMENT ${environment} PARENT_SCOPE)

set(exit_suites pyopencl numpy_ctypes opencv boost_compute jvm)
foreach(suite clinfo clpeak clblast piglit pyopencl_suite ${exit_suites})
  add_comparison(quick ${suite} pocl --quick --timeout 120)
endforeach()
foreach(setting guard block)
  foreach(suite opencv boost_compute)
    add_comparison(quick ${suite} pocl --quick --timeout 120 --host-memory ${setting})
  endforeach()
  foreach(suite clpeak clblast piglit pyopencl_suite pyopencl jvm)
    add_comparison(full ${suite} pocl --host-memory ${setting})
  endforeach()
endforeach()
# Oclgrind is the least forgiving at exit.
foreach(suite pyopencl boost_compute)
  add_comparison(quick ${suite} oclgrind --timeout 120)
endforeach()

foreach(suite clpeak clblast piglit pyopencl_suite)
  add_comparison(full ${suite} pocl)
endforeach()
foreach(driver pocl oclgrind rusticl pocl7 intel)
  foreach(suite clinfo ${exit_suites})
    add_comparison(full ${suite} ${driver} --runs 50 --bare-runs 20 --timeout 120)
  endforeach()
endforeach()
foreach(driver pocl pocl7 intel)
  add_comparison(full conformance ${driver})
endforeach()

# From pyopencl's cache come binaries, whose kernels tell validation much less.
list(APPEND environment PYOPENCL_NO_CACHE=1)
add_comparison(quick piglit pocl --validate on --timeout 120
               --filter "^(api@clenqueuereadbuffer|program@execute@constant-load)")
foreach(suite clpeak clblast piglit pyopencl_suite opencv ffmpeg gegl starpu)
  add_comparison(full ${suite} pocl --validate on)
endforeach()
