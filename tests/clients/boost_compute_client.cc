// Uses Boost.Compute's default queue and program cache, which are statics that
// are released during exit.

#include <boost/compute/container/vector.hpp>
#include <boost/compute/system.hpp>
#include <boost/compute/utility/program_cache.hpp>
#include <cstdio>
#include <exception>
#include <numeric>
#include <vector>

namespace compute = boost::compute;

int main() try {
  std::vector<int> host(1000);
  std::iota(host.begin(), host.end(), 0);
  const compute::vector<int> device(host.begin(), host.end());

  const compute::context context = compute::system::default_context();
  compute::kernel twice =
      compute::program_cache::get_global_cache(context)
          ->get_or_build("twice", "",
                         "kernel void twice(global int* data) {"
                         "  data[get_global_id(0)] *= 2;"
                         "}",
                         context)
          .create_kernel("twice");
  twice.set_arg(0, device);
  compute::command_queue& queue = compute::system::default_queue();
  queue.enqueue_1d_range_kernel(twice, 0, host.size(), 0);
  compute::copy(device.begin(), device.end(), host.begin());
  std::printf("sum %d\n", std::accumulate(host.begin(), host.end(), 0));

  queue.enqueue_1d_range_kernel(twice, 0, host.size(), 0);  // Never awaited.
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
