#pragma once

#include "model.h"
#include "tare/calibrate.h"

namespace tare::nvinfer {

using Calibrate = std::function<Calibration(const BuildOptions&, const SampleSource&)>;

// Reads the cache of the request's calibrator. If that has none, it calibrates on its batches, and gives it
// one.
Calibration ranges_from_calibrator(const Request& request, const std::vector<NetworkTensor>& inputs,
                                   const Calibrate& calibrate);

}  // namespace tare::nvinfer
