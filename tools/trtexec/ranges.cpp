#include "trtexec/ranges.h"

#include <algorithm>

#include "common/inputs.h"
#include "tare/calibrate.h"
#include "trtexec/precision.h"

namespace tare::trtexec {
namespace {

tare::Sample sample_of(const ModelInfo& model, const Ranges& usual, const Given& given) {
  tare::Sample sample{"--loadInputs", given.tensors};
  for (const ModelTensor& input : model.inputs) {
    if (std::ranges::count(given.tensors, input.name, &Tensor::name) != 0) continue;
    const Shape shape = given.shapes.contains(input.name) ? given.shapes.at(input.name)
                        : usual.contains(input.name)      ? usual.at(input.name).opt
                                                          : input.shape.value_or(Shape());
    sample.inputs.push_back(cli::random_tensor({input.name, input.type}, shape));
  }
  return sample;
}

}  // namespace

void complete_ranges(Build& build, const ModelInfo& model, const Ranges& usual, const Given& given,
                     bool is_saved, Console& console) {
  BuildOptions& options = build.options;
  if (!is_8_bit(options.precision)) return;
  const bool is_real = given.tensors.size() == model.inputs.size();
  if (!options.calibration && !is_real && is_saved) {
    console.log(LogLevel::Warning,
                "nothing gives the ranges for 8 bits, and made-up ones would spoil the saved engine's "
                "results, so it is FP16; give --calib=FILE, or every input with --loadInputs");
    options.precision = Precision::Fp16;
    return;
  }
  if (!options.calibration) {
    console.log(LogLevel::Warning,
                is_real
                    ? "the ranges for 8 bits come from --loadInputs alone; for more samples, write a cache "
                      "with `tare build --calibrate`"
                    : "the ranges for 8 bits come from random inputs, so this engine serves only for timing");
    std::optional<tare::Sample> sample = sample_of(model, usual, given);
    options.calibration = calibrate(build.model, options, [&] { return std::exchange(sample, std::nullopt); },
                                    {.max_error = is_real ? std::nullopt : std::optional(1.0)});
  }
  for (const std::string& tensor : build.unquantized) options.calibration->ranges.erase(tensor);
}

}  // namespace tare::trtexec
