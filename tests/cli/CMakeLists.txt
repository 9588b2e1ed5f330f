if(NOT TARGET clguard_program OR CLGUARD_SANITIZE OR WIN32)
  return()
endif()

find_package(OpenCL REQUIRED)

foreach(version 1 2)
  add_library(fake_llvm${version} SHARED fake_llvm.c)
  target_link_libraries(fake_llvm${version} PRIVATE clguard_options)
  target_compile_definitions(fake_llvm${version} PRIVATE FAKE_LLVM_VERSION=${version})
endforeach()

add_library(llvm_driver MODULE llvm_driver.cc)
target_link_libraries(llvm_driver PRIVATE clguard_options fake_llvm2)
target_compile_options(llvm_driver PRIVATE -fno-builtin)

add_library(old_loader SHARED old_loader.c)
target_link_libraries(old_loader PRIVATE clguard_options)
target_link_options(old_loader PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/old_loader.map)
set_target_properties(old_loader PROPERTIES
  OUTPUT_NAME OpenCL SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY old_loader)

add_library(cli_client_code OBJECT client.c)
target_link_libraries(cli_client_code PUBLIC clguard_options OpenCL::OpenCL)
target_link_options(cli_client_code INTERFACE LINKER:--no-as-needed)

add_executable(cli_client)
target_link_libraries(cli_client PRIVATE cli_client_code)
add_executable(cli_client_llvm)
target_link_libraries(cli_client_llvm PRIVATE cli_client_code fake_llvm1)
add_executable(cli_client_allocator own_allocator.cc)
target_link_libraries(cli_client_allocator PRIVATE cli_client_code)

add_custom_target(cli_test_programs DEPENDS
  cli_client cli_client_allocator cli_client_llvm clguard_program fakecl llvm_driver
  logging_layer old_loader)

add_python_cases(test_command CommandLine Run Isolate RealLlvm Doctor)
add_python_cases(test_manual Manual)
add_python_cases(test_transparency InPlace AsParent)
