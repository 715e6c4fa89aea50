// A depthwise convolution on channels-last pixels. A thread computes a patch of pixels for one vector of
// channels, so that it loads each input once for all the windows that cover it.
//
// Config: kThreads; kPatchY and X; kWindowY and X, kStrideY and X, kDilationY and X; kChannels; images(),
//   input_height() and width(), output_height() and width(), pad_y() and x(), image_stride(), row_stride()
//   and pixel_stride(); the divisors patches_y() and x(), which count the patches of an image.
// The weights are FP32, as [window y][window x][channel]. So are the sums, which holds those of codes
// exactly. Epilogue: see tile_epilogue.cuh. Each output pixel is a row.
#pragma once

#include "pointwise/scalar_ops.cuh"

namespace tare {

template <class Config, class Epilogue, class Stored>
TARE_INLINE void depthwise(const Config& config, const Epilogue& epilogue, const Stored* input,
                           const float* weights) {
  using Index = typename Config::Index;
  using C = Config;
  constexpr int kVectorSize = Epilogue::kVectorSize, kVectors = C::kChannels / kVectorSize,
                kTaps = C::kWindowY * C::kWindowX;
  constexpr int kReachY = (C::kPatchY - 1) * C::kStrideY + (C::kWindowY - 1) * C::kDilationY + 1;
  constexpr int kReachX = (C::kPatchX - 1) * C::kStrideX + (C::kWindowX - 1) * C::kDilationX + 1;
  constexpr bool kHoldsWeights = kTaps * kVectorSize <= 72;

  let_next_kernel_start();
  const Index thread = static_cast<Index>(in_order(config)) * C::kThreads + threadIdx.x,
              patch = thread / kVectors;
  const auto patches_x = config.patches_x();
  const auto patches_y = config.patches_y();
  const Index vector = thread % kVectors, image = patch / patches_x / patches_y;
  const Index first_x = patch % patches_x * C::kPatchX, first_y = patch / patches_x % patches_y * C::kPatchY;
  const auto load_tap = [&](int tap) {
    return load_pack<kVectorSize>(weights + tap * C::kChannels + vector * kVectorSize);
  };

  Pack<float, kVectorSize> held[kHoldsWeights ? kTaps : 1];
  if constexpr (kHoldsWeights) {
    TARE_UNROLL for (int tap = 0; tap < kTaps; ++tap) held[tap] = load_tap(tap);
  }
  if constexpr (!Epilogue::kColumnsAreConstant) wait_for_inputs();
  const auto constants = epilogue.load_columns(0, vector);
  wait_for_inputs();
  if (image >= config.images()) return;

  float sums[C::kPatchY][C::kPatchX][kVectorSize] = {};
  const Stored* const channel = input + image * config.image_stride() + vector * kVectorSize;
  TARE_UNROLL for (int dy = 0; dy < kReachY; ++dy) {
    const Index y = first_y * C::kStrideY - config.pad_y() + dy;
    Pack<Stored, kVectorSize> line[kReachX] = {};
    TARE_UNROLL for (int dx = 0; dx < kReachX; ++dx) {
      const Index x = first_x * C::kStrideX - config.pad_x() + dx;
      if (y >= 0 && y < config.input_height() && x >= 0 && x < config.input_width()) {
        line[dx] = load_pack<kVectorSize>(channel + y * config.row_stride() + x * config.pixel_stride());
      }
    }
    TARE_UNROLL for (int py = 0; py < C::kPatchY; ++py) {
      const int reach = dy - py * C::kStrideY;
      if (reach < 0 || reach % C::kDilationY != 0 || reach / C::kDilationY >= C::kWindowY) continue;
      TARE_UNROLL for (int wx = 0; wx < C::kWindowX; ++wx) {
        const int tap = reach / C::kDilationY * C::kWindowX + wx;
        const auto weight = kHoldsWeights ? held[kHoldsWeights ? tap : 0] : load_tap(tap);
        TARE_UNROLL for (int px = 0; px < C::kPatchX; ++px) {
          TARE_EACH_COMPONENT sums[py][px][component] +=
              weight[component] * line[px * C::kStrideX + wx * C::kDilationX].real(component);
        }
      }
    }
  }

  const auto each_pixel = [&](auto visit) {
    TARE_UNROLL for (int i = 0; i < C::kPatchY * C::kPatchX; ++i) {
      const Index y = first_y + i / C::kPatchX, x = first_x + i % C::kPatchX;
      if (y < config.output_height() && x < config.output_width())
        visit(i / C::kPatchX, i % C::kPatchX,
              (image * config.output_height() + y) * config.output_width() + x);
    }
  };
  // A load that followed a store would wait for it.
  typename Epilogue::Loaded loaded[C::kPatchY][C::kPatchX] = {};
  each_pixel([&](int py, int px, Index row) { loaded[py][px] = epilogue.load(0, row, vector); });
  each_pixel([&](int py, int px, Index row) {
    epilogue.finish(constants, loaded[py][px], sums[py][px], 0, row, vector);
  });
}

}  // namespace tare
