add_library(clguard_platform STATIC lock.cc)
target_link_libraries(clguard_platform PUBLIC clguard_options PRIVATE absl::strings)

if(WIN32)
  target_sources(clguard_platform PRIVATE
    windows/exit_hooks.cc
    windows/loaded_images.cc
    windows/modules.cc
    windows/pe_image.cc
    windows/process.cc
    windows/threads.cc)
  return()
endif()

target_sources(clguard_platform PRIVATE
  linux/deferral.cc
  linux/driver_modules.cc
  linux/elf_image.cc
  linux/exit_hooks.cc
  linux/exit_list.cc
  linux/exit_watch.cc
  linux/libc.cc
  linux/modules.cc
  linux/process.cc
  linux/threads.cc)
target_link_libraries(clguard_platform PRIVATE absl::symbolize)
