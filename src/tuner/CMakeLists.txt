find_package(nlohmann_json REQUIRED)

tare_module(tare_tuner
  SOURCES cache_entries.cpp cache_json.cpp cache_version1.cpp channel.cpp compiled_kernels.cpp contest.cpp layer_key.cpp lone_layer.cpp
          sample_data.cpp tactics.cpp tuner.cpp worker.cpp
  DEPENDS tare_device_cuda tare_target_cuda)
target_include_directories(tare_tuner SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(tare_tuner PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(tare_tuner PRIVATE -O1) # optimising more takes long, and the GPU does the work

# The builder looks for it in its own folder.
add_executable(tare-tuner-worker trial_runner.cpp worker_main.cpp)
target_include_directories(tare-tuner-worker SYSTEM PRIVATE ${TARE_CUDA_INCLUDE_DIR})
target_link_libraries(tare-tuner-worker PRIVATE tare_tuner)
set_target_properties(tare-tuner-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
