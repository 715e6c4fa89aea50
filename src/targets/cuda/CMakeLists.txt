file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cuh)
set(embedded ${PROJECT_BINARY_DIR}/generated/kernel_headers.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/kernels -DOUTPUT=${embedded}
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
  DEPENDS ${kernel_headers} ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake)

tare_module(tare_target_cuda DEPENDS tare_targets)
target_sources(tare_target_cuda PRIVATE ${embedded})
target_include_directories(tare_target_cuda SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
