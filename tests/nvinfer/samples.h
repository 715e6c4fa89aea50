#pragma once

#include <string>

#pragma GCC visibility push(default)
namespace samples {

// ONNX: y = 4 x, for a positive x of shape rows x 4, by way of an arena. With no rows, they are open.
std::string quadruple(int rows = 0);
// ONNX: y = Relu(x), by way of a product that is large enough to quantise. x has open rows of 64 floats.
std::string wide_relu();
// ONNX: for four int64 ids, `values` = {10, 20, 30}[ids], and the int64 `scaled` = (ids - 1) * 2^31.
std::string tokens();
// ONNX: y = NonZero(x), for an x of six floats.
std::string non_zero();
// ONNX: y = Tile(x, repeats), for an x of four floats and one int64.
std::string tile();
// ONNX: y = TensorScatter(cache, rows), for a cache of 1 x 4 x 2 floats and one row.
std::string scatter();
// ONNX: y = `op_type`(x), for a vector of that ONNX type, whose length is open unless `is_fixed`.
std::string one_node(const std::string& op_type, int type = 1, bool is_fixed = true);

// A GPU engine that the driver's double can run too: y = x + {1, 2, 3, 4} + bias, all of shape rows x 4.
// Profile 0 takes 1 to 8 rows, and profile 1 takes 9 to 64.
std::string gpu_engine(int architecture);

}  // namespace samples
#pragma GCC visibility pop
