set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(load_run_release load_run_release.cpp)
target_link_libraries(load_run_release PRIVATE tare_runtime)

add_executable(model_set model_set.cpp)
target_link_libraries(model_set PRIVATE tare_runtime Threads::Threads)

add_executable(speak speak.cpp)
target_link_libraries(speak PRIVATE tare_runtime)

enable_language(C)
add_executable(run_from_c run_from_c.c)
set_target_properties(run_from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(run_from_c PRIVATE tare_runtime)

# This one stands for an application with CUDA code of its own, so it needs the toolkit.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cudart_static)
  add_executable(device_buffers device_buffers.cpp)
  target_link_libraries(device_buffers PRIVATE tare_runtime CUDA::cudart_static)
endif()

add_subdirectory(deformable_attention)
add_subdirectory(nvinfer)
