# Debian's package configuration for oneDNN asks for OpenCL's headers, which the CPU interface does not need.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

tare_own_files(sources ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
add_library(tare_cpu SHARED ${sources})
tare_use_headers(tare_cpu PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
set_source_files_properties(suppress.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
target_include_directories(tare_cpu SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(tare_cpu PRIVATE tare_device OpenMP::OpenMP_CXX ${DNNL_LIBRARY})
# The first two change no value. They let loops with square roots and selects become vector code.
target_compile_options(tare_cpu PRIVATE -fno-math-errno -fno-trapping-math -ffp-contract=fast)
# -O2 vectorises a reduction only under OpenMP, which ends it one lane at a time.
target_compile_options(tare_cpu PRIVATE $<$<CONFIG:Release>:-O3>)
target_link_options(tare_cpu PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tare_cpu PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
