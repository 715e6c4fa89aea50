# The test double of the driver with a PTX interpreter behind it, and an NVRTC that gives it PTX.
file(GLOB nvrtc ${TARE_CUDA_INCLUDE_DIR}/../lib*/libnvrtc.so.1? ${TARE_CUDA_INCLUDE_DIR}/../../*nvrtc/lib/libnvrtc.so.1?)
if(NOT nvrtc)
  return()
endif()
list(GET nvrtc -1 nvrtc)
cmake_path(GET nvrtc FILENAME nvrtc_name)
cmake_path(GET nvrtc PARENT_PATH nvrtc_folder)
file(GLOB builtins ${nvrtc_folder}/libnvrtc-builtins.so.1?.?)

get_target_property(fake_sources fake_cuda SOURCES)
list(TRANSFORM fake_sources PREPEND ../runtime/)
add_library(emulated_cuda SHARED ${fake_sources}
  arithmetic.cpp collectives.cpp conversions.cpp copy_engine.cpp driver.cpp kernel.cpp matrices.cpp memory.cpp ptx.cpp)
target_include_directories(emulated_cuda PRIVATE ${PROJECT_SOURCE_DIR}/tests)
tare_use_headers(emulated_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src/base)
target_include_directories(emulated_cuda SYSTEM PRIVATE ${TARE_CUDA_INCLUDE_DIR})
target_link_options(emulated_cuda PRIVATE LINKER:-Bsymbolic)
set_source_files_properties(arithmetic.cpp PROPERTIES COMPILE_OPTIONS "-frounding-math;-ffp-contract=off")
set_source_files_properties(ptx.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

# It has no SONAME, which would be the real one's.
add_library(emulated_nvrtc MODULE nvrtc.cpp)
target_compile_definitions(emulated_nvrtc PRIVATE TARE_REAL_NVRTC="${nvrtc}")
target_link_libraries(emulated_nvrtc PRIVATE -Wl,--no-as-needed ${nvrtc} ${builtins} ${CMAKE_DL_LIBS})
set_target_properties(emulated_nvrtc PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${nvrtc_name}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/emulator/nvrtc)
set_target_properties(emulated_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/emulator)
set_target_properties(emulated_cuda emulated_nvrtc PROPERTIES CXX_VISIBILITY_PRESET default)

tare_test(emulator_test SOURCES emulator_test.cpp DEPENDS emulated_cuda)
