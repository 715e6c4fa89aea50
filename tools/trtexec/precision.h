#pragma once

#include "command_line.h"
#include "tare/builder.h"
#include "tare/model_info.h"

namespace tare::trtexec {

// Sets what decides the answers: `precision`, `tf32`, `keep_fp32` and `tolerate_gathers`.
void read_precision(CommandLine& line, const ModelInfo& model, BuildOptions& options, Console& console);

}  // namespace tare::trtexec
