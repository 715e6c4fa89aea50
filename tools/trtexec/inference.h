#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command_line.h"
#include "timing.h"

namespace tare::trtexec {

// What the flags say of running an engine and reporting on it.
struct Inference {
  Tolerated tolerated{};
  int streams = 1;
  TimingOptions timing;
  bool is_endless = false;
  Transfers transfers = Transfers::Overlapped;
  std::optional<std::size_t> profile;
  std::string allocation = "static";

  int runs_in_average = 10;
  std::vector<double> percentiles{90, 95, 99};
  bool dumps_output = false, dumps_raw_files = false, dumps_layer_times = false;
  std::optional<std::string> output_file, times_file, layer_times_file;
};

// `spared` is as for read_export_path().
Inference read_inference(CommandLine& line, std::vector<std::string>& spared);

// `inputs` are in the engine's order. `device` is its CUDA device number, or kCpu.
void run_inference(const Inference& inference, const Engine& engine, int device,
                   const std::vector<Tensor>& inputs, Console& console);

}  // namespace tare::trtexec
