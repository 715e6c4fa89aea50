#pragma once

#include <set>

#include "command_line.h"
#include "tare/builder.h"
#include "tare/model_info.h"

namespace tare::trtexec {

// Sets what decides the answers: `precision`, `tf32`, `keep_fp32` and `tolerate_gathers`.
// Returns the tensors that are to stay in FP16, and so must have no range.
std::set<std::string> read_precision(CommandLine& line, const ModelInfo& model, BuildOptions& options,
                                     Console& console);

inline bool is_8_bit(Precision precision) {
  return precision == Precision::Int8 || precision == Precision::Fp8;
}

}  // namespace tare::trtexec
