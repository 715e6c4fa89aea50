# Both libraries reach the builder and the runtime through include/tare. From src/ they take only base's
# helpers, the table of the driver's calls and the opening of plugin libraries.
add_library(tare_nvinfer SHARED src/builder.cpp src/calibrator.cpp src/config.cpp src/context.cpp src/cuda_state.cpp src/engine.cpp
                                src/model.cpp src/network.cpp src/plugins.cpp src/reporter.cpp src/runner.cpp src/runtime.cpp)
target_include_directories(tare_nvinfer PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_definitions(tare_nvinfer PRIVATE TARE_NVINFER_NO_CUDA_HEADER)
target_compile_features(tare_nvinfer INTERFACE cxx_std_14)
target_link_libraries(tare_nvinfer PRIVATE tare_runtime tare_device_cuda)
target_link_options(tare_nvinfer PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)
set_target_properties(tare_nvinfer PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)
target_compile_options(tare_nvinfer PRIVATE -O1) # optimising more takes long, and these calls are thin

# The first createInferBuilder() opens this one by name, and with it the builder.
if(NOT TARE_RUNTIME_ONLY)
  add_library(tare_nvinfer_builder MODULE src/builder_calls.cpp)
  target_compile_definitions(tare_nvinfer_builder PRIVATE TARE_VERSION="${PROJECT_VERSION}")
  target_link_libraries(tare_nvinfer_builder PRIVATE tare_builder)
  target_link_options(tare_nvinfer_builder PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)
  add_dependencies(tare_nvinfer tare_nvinfer_builder tare_cpu)
endif()
