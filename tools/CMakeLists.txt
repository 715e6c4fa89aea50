tare_find_package(CLI11 CLI11::CLI11)
tare_find_package(nlohmann_json nlohmann_json::nlohmann_json)

# Debian's package configuration for libzip asks for its commands, which are in another package.
find_library(ZIP_LIBRARY zip REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
# Static where it can be, so that the commands run on a machine that lacks it.
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)

tare_module(tare_tensor_files
  SOURCES elements.cpp input_format.cpp npy.cpp npy_header.cpp npz.cpp raw.cpp tensor_proto.cpp
  DEPENDS tare_onnx_proto ${ZIP_LIBRARY})
target_include_directories(tare_tensor_files PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(tare_tensor_files SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})

# The commands reach the builder and the runtime through include/tare alone, as any application does.
# From src/ they take only the file, text, number and process helpers of base.
tare_module(tare_command_helpers
  SOURCES arguments.cpp console.cpp given_inputs.cpp input_files.cpp inputs.cpp json.cpp model.cpp names.cpp
          tuning.cpp
  DEPENDS tare_builder tare_runtime tare_tensor_files nlohmann_json::nlohmann_json ${UTF8PROC_LIBRARY})
target_include_directories(tare_command_helpers SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})

add_executable(tare
  bench.cpp build.cpp check.cpp describe.cpp doctor.cpp inspect.cpp main.cpp measured_memory.cpp run.cpp
  shape_changes.cpp soak.cpp)
target_link_libraries(tare PRIVATE tare_command_helpers CLI11::CLI11)
# The runtime opens this one by name, so nothing links it.
add_dependencies(tare tare_cpu)

file(GLOB page_parts CONFIGURE_DEPENDS report/*)
add_custom_command(
  OUTPUT report_page.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/report -DOUTPUT=report_page.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake
  DEPENDS ${page_parts} ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake)
target_sources(tare PRIVATE floors.cpp report.cpp ${CMAKE_CURRENT_BINARY_DIR}/report_page.cpp)

# These are slow to optimise and do no real work.
target_compile_options(tare PRIVATE -O0)
target_compile_options(tare_command_helpers PRIVATE -O0)

add_subdirectory(trtexec)
