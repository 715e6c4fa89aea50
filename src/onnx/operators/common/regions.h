#pragma once

#include "onnx/import/operator_table.h"

// Pooling over regions of an image.
namespace tare::onnx {

// The height and width of a batch of images, which must not be empty.
Dims image_sizes(Emitter& g, Call& c, ValueId image);

// The largest that `count` is for any region, within [1, bound]. The run stops to read it.
Dim largest_count(Emitter& g, const Dim& regions, const Dim& bound, const Formula& count);

// ONNX's maximum is over the weighted corners of the samples, and MMCV's is over the samples.
enum class RoiPooling { Average, LargestCorner, LargestSample };

struct RoiSampling {
  Integers bins;
  std::int64_t ratio = 0;  // samples along each axis of a bin; if 0, one for each pixel
  double scale = 1;
  RoiPooling pooling{};
  bool is_centered = false;
};

// RoiAlign. Each row of `rois` is (x1, y1, x2, y2), in the image whose number is in `images`.
ValueId align_regions(Emitter& g, Call& c, ValueId x, ValueId rois, ValueId images, const RoiSampling& how);

}  // namespace tare::onnx
