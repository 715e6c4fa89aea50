file(GLOB kernel_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cuh)
set(embedded ${PROJECT_BINARY_DIR}/generated/kernel_headers.cpp)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/kernels -DOUTPUT=${embedded}
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake
  DEPENDS ${kernel_headers} ${PROJECT_SOURCE_DIR}/cmake/EmbedKernels.cmake)

tare_module(tare_target_cuda
  SOURCES ampere_cost.cpp ampere_gemm.cpp ampere_tactics.cpp attention.cpp attention_tactics.cpp families.cpp products.cpp
          constant_tables.cpp cuda_target.cpp depthwise.cpp gemm_cost.cpp gemm_tactics.cpp hopper_gemm.cpp
          kernel_cache.cpp kernel_writer.cpp lane_code.cpp legalize.cpp long_rows.cpp map.cpp masked_keys.cpp nvrtc.cpp
          operands.cpp pixel_blocks.cpp plain_gemm.cpp reduce.cpp routines.cpp tensor_maps.cpp tile_body.cpp ${embedded}
  DEPENDS tare_targets)
target_include_directories(tare_target_cuda SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
