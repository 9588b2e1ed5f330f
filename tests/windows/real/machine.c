// The two things that PoCL 6.0 cannot do on Windows by itself: describe the
// machine without hwloc, and give aligned memory to free().

#include "pocl_cl.h"

int pocl_topology_detect_device_info(cl_device_id device) {
  MEMORYSTATUSEX memory = {sizeof memory};
  GlobalMemoryStatusEx(&memory);
  device->global_mem_size = memory.ullTotalPhys;
  device->max_compute_units = pthread_num_processors_np();
  return 0;
}

// What malloc cannot align gets pages of its own. No block of malloc's starts a
// reservation, so the address tells the two apart.
enum { kMallocAlignment = 16, kReservationAlignment = 1 << 16 };

void* __wrap___mingw_aligned_malloc(size_t size, size_t alignment) {
  if (alignment <= kMallocAlignment) return malloc(size);
  return VirtualAlloc(NULL, size ? size : 1, MEM_RESERVE | MEM_COMMIT,
                      PAGE_READWRITE);
}

void __real_free(void* block);

void __wrap_free(void* block) {
  if (block == NULL || (uintptr_t)block % kReservationAlignment != 0 ||
      !VirtualFree(block, 0, MEM_RELEASE)) {
    __real_free(block);
  }
}
