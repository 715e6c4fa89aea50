include(${PROJECT_SOURCE_DIR}/cmake/CudaHeader.cmake)

tare_module(tare_device_cuda
  SOURCES cuda_device.cpp driver.cpp executor.cpp gpu.cpp gpu_pages.cpp gpu_query.cpp gpu_queue.cpp gpu_status.cpp
          graph.cpp kernel_call.cpp program.cpp replay.cpp stepping_executor.cpp stopwatch.cpp tensor_map.cpp
  DEPENDS tare_device)
target_include_directories(tare_device_cuda SYSTEM PUBLIC ${TARE_CUDA_INCLUDE_DIR})

target_sources(tare_device_cuda PRIVATE peak_rates.cpp profiler.cpp)
if(TARE_NVTX_INCLUDE_DIR)
  set_source_files_properties(profiler.cpp PROPERTIES
    COMPILE_DEFINITIONS TARE_HAS_NVTX COMPILE_OPTIONS -idirafter${TARE_NVTX_INCLUDE_DIR})
endif()
