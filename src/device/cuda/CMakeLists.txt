include(${PROJECT_SOURCE_DIR}/cmake/CudaHeader.cmake)

tare_module(tare_device_cuda DEPENDS tare_device)
target_include_directories(tare_device_cuda SYSTEM PUBLIC ${TARE_CUDA_INCLUDE_DIR})

if(TARE_NVTX_INCLUDE_DIR)
  set_source_files_properties(profiler.cpp PROPERTIES
    COMPILE_DEFINITIONS TARE_HAS_NVTX COMPILE_OPTIONS -idirafter${TARE_NVTX_INCLUDE_DIR})
endif()
