find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

tare_module(tare_onnx_proto DEPENDS tare_base)
target_include_directories(tare_onnx_proto SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
