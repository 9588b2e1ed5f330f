if(NOT TARGET cli_client)
  return()
endif()

find_package(OpenCL REQUIRED)
set(CMAKE_C_STANDARD 23)

add_library(icd2_driver MODULE icd2_driver.c)
add_library(aloof_loader MODULE aloof_loader.c)
add_library(start_race_library MODULE start_race.c)
target_compile_definitions(start_race_library PRIVATE LIBRARY)
add_executable(start_race start_race.c)
target_link_libraries(start_race PRIVATE OpenCL::OpenCL)
set_target_properties(start_race PROPERTIES ENABLE_EXPORTS ON)
foreach(target icd2_driver aloof_loader start_race_library start_race)
  target_link_libraries(${target} PRIVATE clguard_options)
endforeach()

add_python_cases(test_loaders
  Blinded Nvidia OldOclIcd Icd2 Proof Preload StandIn AllScenarios)
set_tests_properties(loaders.AllScenarios PROPERTIES LABELS full)
