find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

tare_module(tare_onnx_proto SOURCES fields.cpp tensor_fields.cpp DEPENDS tare_base)
target_include_directories(tare_onnx_proto SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
tare_module(tare_onnx
  SOURCES call.cpp emitter.cpp expr.cpp external_data.cpp foreign_files.cpp fraction.cpp import.cpp
          assumptions.cpp inputs.cpp interpolation.cpp known_values.cpp node_patterns.cpp open_sizes.cpp
          operator_table.cpp plugin_node.cpp plugin_shapes.cpp reader.cpp size_formula.cpp support.cpp symbolic.cpp
          io_types.cpp tensor.cpp window.cpp
          operators/activation.cpp operators/arithmetic.cpp operators/attention.cpp operators/constant.cpp
          operators/control.cpp operators/convolution.cpp operators/einsum.cpp operators/gather.cpp
          operators/loss.cpp operators/matmul.cpp operators/normalization.cpp operators/pool.cpp
          operators/quantization.cpp operators/reduction.cpp operators/reshape.cpp operators/resize.cpp
          compact.cpp shared_size.cpp checks.cpp
          operators/detection.cpp operators/loop.cpp operators/random.cpp operators/recurrent.cpp
          operators/region.cpp operators/sampling.cpp operators/scatter.cpp operators/selection.cpp
          operators/sequence.cpp operators/signal.cpp operators/slice.cpp
  DEPENDS tare_ir tare_onnx_proto)
target_include_directories(tare_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
