// The second test has a bug, and only it fails.

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>
#include <clguard/gtest.h>
#include <gtest/gtest.h>

const bool kGuarded = clguard::InstallGTestListener();

class Buffers : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    ASSERT_EQ(clGetPlatformIDs(1, &platform, nullptr), CL_SUCCESS);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  }
  static void TearDownTestSuite() { clReleaseContext(context); }

  static cl_context context;
};
cl_context Buffers::context = nullptr;

TEST_F(Buffers, CanBeReleased) {
  cl_mem buffer = clCreateBuffer(context, 0, 64, nullptr, nullptr);
  EXPECT_EQ(clReleaseMemObject(buffer), CL_SUCCESS);
}

TEST_F(Buffers, CanBeMade) {
  EXPECT_TRUE(clCreateBuffer(context, 0, 64, nullptr, nullptr));  // The bug.
}

TEST_F(Buffers, CannotBeEmpty) {
  EXPECT_FALSE(clCreateBuffer(context, 0, 0, nullptr, nullptr));
}
