add_subdirectory(proto)
tare_module(tare_onnx DEPENDS tare_ir tare_onnx_proto)
