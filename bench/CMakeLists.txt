add_compile_definitions(FMT_HEADER_ONLY) # these use more of fmt than src/base compiles

add_executable(tare-plan-bench memory/plan_bench.cpp)
target_link_libraries(tare-plan-bench PRIVATE tare_plan)

add_executable(tare-gemm-sweep cost_fit/gemm_sweep.cpp)
target_link_libraries(tare-gemm-sweep PRIVATE tare_compile tare_device_cuda tare_onnx tare_target_cuda)

add_executable(tare-build-tier cost_fit/build_tier.cpp)
target_link_libraries(tare-build-tier PRIVATE tare_compile tare_device_cuda tare_onnx tare_target_cuda)

add_executable(tare-footprint memory/footprint.cpp)
target_link_libraries(tare-footprint PRIVATE tare_runtime_core)
target_include_directories(tare-footprint SYSTEM PRIVATE ${TARE_CUDA_INCLUDE_DIR})

add_executable(tare-gemm-fit cost_fit/gemm_fit.cpp)
target_link_libraries(tare-gemm-fit PRIVATE tare_target_cuda)

add_executable(tare-build-cost memory/build_cost.cpp)
target_link_libraries(tare-build-cost PRIVATE tare_base tare_builder)
