cmake_minimum_required(VERSION 3.22)
project(buffers LANGUAGES CXX)

find_package(clguard 0.1 REQUIRED)
find_package(GTest REQUIRED)
find_package(OpenCL REQUIRED)

add_executable(buffers_test buffers_test.cc)
target_link_libraries(buffers_test PRIVATE clguard::clguard GTest::gtest_main OpenCL::OpenCL)
