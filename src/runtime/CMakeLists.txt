set(dependencies tare_device_cuda tare_format)
tare_module(tare_runtime_core DEPENDS ${dependencies})

add_library(tare_runtime SHARED $<TARGET_OBJECTS:tare_runtime_core>
  ../c_api/edge.cpp ../c_api/info.cpp ../c_api/memory.cpp ../c_api/runtime.cpp)
target_include_directories(tare_runtime INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
tare_use_headers(tare_runtime PRIVATE ${PROJECT_SOURCE_DIR}/src/c_api)
target_link_libraries(tare_runtime PRIVATE ${dependencies})
target_link_options(tare_runtime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tare_runtime PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
