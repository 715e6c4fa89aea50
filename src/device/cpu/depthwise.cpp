#include "device/cpu/depthwise.h"

#include <algorithm>
#include <vector>

#include "base/checked.h"
#include "device/cpu/own_products.h"
#include "device/cpu/team_size.h"
#include "device/cpu/vectorize.h"
#include "format/validate.h"

namespace tare::device::cpu {
namespace {

constexpr std::int64_t kDepthwiseLanes = 16, kDepthwisePixels = 4;

// The taps [first, end) of a window lie inside the input, which has tap 0 at `start`.
struct InsideTaps {
  std::int64_t start, first, end;
};

InsideTaps inside_taps(const WindowAxis& axis, std::int64_t output) {
  const std::int64_t start = output * axis.stride - axis.pad;
  InsideTaps taps{start, 0, axis.window};
  if (start < 0) taps.first = ceil_div(-start, axis.dilation);
  if (start + (axis.window - 1) * axis.dilation >= axis.input)
    taps.end = ceil_div(axis.input - start, axis.dilation);
  return taps;
}

template <class Input, class Weight>
struct DepthwiseOperands {
  const Windows* windows;
  const Input* input;
  const Weight* weights;
  const float* bias;  // optional
  float* output;
};

// Some channels of neighbouring pixels, whose windows have the same taps inside. `operands` start at their
// image, first pixel and first channel.
template <std::int64_t kPixels, class Input, class Weight, class Count>
void convolve_pixels(const DepthwiseOperands<Input, Weight>& operands, const std::array<InsideTaps, 3>& taps,
                     Count lanes) {
  const auto& [z, y, x] = operands.windows->axes;
  const std::int64_t channels = operands.windows->channels, apart = x.stride * channels;
  std::conditional_t<std::is_same_v<Input, float>, float, std::int32_t> sums[kPixels][kDepthwiseLanes] = {};
  for (std::int64_t tap_z = taps[0].first; tap_z < taps[0].end; ++tap_z) {
    for (std::int64_t tap_y = taps[1].first; tap_y < taps[1].end; ++tap_y) {
      const std::int64_t line =
          (taps[0].start + tap_z * z.dilation) * y.input + taps[1].start + tap_y * y.dilation;
      for (std::int64_t tap_x = taps[2].first; tap_x < taps[2].end; ++tap_x) {
        const Input* input =
            operands.input + (line * x.input + taps[2].start + tap_x * x.dilation) * channels;
        const Weight* weights = operands.weights + ((tap_z * y.window + tap_y) * x.window + tap_x) * channels;
#pragma GCC unroll 4
        for (std::int64_t pixel = 0; pixel < kPixels; ++pixel) {
#pragma omp simd
          for (std::int64_t i = 0; i < lanes; ++i) sums[pixel][i] += input[pixel * apart + i] * weights[i];
        }
      }
    }
  }
#pragma GCC unroll 4
  for (std::int64_t pixel = 0; pixel < kPixels; ++pixel) {
    float* const output = operands.output + pixel * channels;
    if (operands.bias != nullptr) {
#pragma omp simd
      for (std::int64_t i = 0; i < lanes; ++i)
        output[i] = static_cast<float>(sums[pixel][i]) + operands.bias[i];
    } else {
#pragma omp simd
      for (std::int64_t i = 0; i < lanes; ++i) output[i] = static_cast<float>(sums[pixel][i]);
    }
  }
}

template <std::int64_t kPixels, class Input, class Weight>
void convolve_channels(const DepthwiseOperands<Input, Weight>& all, const std::array<InsideTaps, 3>& taps) {
  const std::int64_t channels = all.windows->channels;
  if (channels < kDepthwiseLanes) return convolve_pixels<kPixels>(all, taps, channels);
  for (std::int64_t next = 0; next < channels; next += kDepthwiseLanes) {
    const std::int64_t first =
        std::min(next, channels - kDepthwiseLanes);  // the last two vectors may overlap
    const DepthwiseOperands<Input, Weight> some{all.windows, all.input + first, all.weights + first,
                                                all.bias != nullptr ? all.bias + first : nullptr,
                                                all.output + first};
    convolve_pixels<kPixels>(some, taps, std::integral_constant<std::int64_t, kDepthwiseLanes>());
  }
}

// Output pixels [first, end), counted across the images.
template <class Input, class Weight>
void convolve_depthwise(const DepthwiseOperands<Input, Weight>& all, std::int64_t first, std::int64_t end) {
  const auto& [z, y, x] = all.windows->axes;
  const std::int64_t channels = all.windows->channels;
  while (first < end) {
    const std::int64_t line = first / x.output, line_end = std::min(end, (line + 1) * x.output);
    DepthwiseOperands<Input, Weight> some = all;
    some.input += line / y.output / z.output * z.input * y.input * x.input * channels;
    std::array<InsideTaps, 3> taps{inside_taps(z, line / y.output % z.output),
                                   inside_taps(y, line % y.output)};
    while (first < line_end) {
      taps[2] = inside_taps(x, first - line * x.output);
      const InsideTaps last = inside_taps(x, first - line * x.output + kDepthwisePixels - 1);
      some.output = all.output + first * channels;
      if (first + kDepthwisePixels <= line_end && last.first == taps[2].first && last.end == taps[2].end) {
        convolve_channels<kDepthwisePixels>(some, taps);
        first += kDepthwisePixels;
      } else {
        convolve_channels<1>(some, taps);
        ++first;
      }
    }
  }
}

template <class Input, class Weight>
class DepthwiseTask final : public Task {
 public:
  DepthwiseTask(const format::CpuProduct& product, std::span<const std::int64_t> exprs, std::int64_t taps)
      : places_(product, exprs),
        windows_(windows_of(product, exprs)),
        taps_(taps),
        activation_(activation_of(product)) {}

  void run(std::span<std::byte* const> buffers) override {
    constexpr std::int64_t kTapsPerElement = 8;  // so many take as long as an element of a routine
    const DepthwiseOperands<Input, Weight> operands{&windows_, places_.input.in<Input>(buffers),
                                                    places_.weights.in<Weight>(buffers),
                                                    places_.bias.in(buffers), places_.output.in(buffers)};
    share(windows_.rows * windows_.channels * taps_ / kTapsPerElement,
          [&](std::int64_t part, std::int64_t parts) {
            const std::int64_t first = windows_.rows * part / parts, end = windows_.rows * (part + 1) / parts;
            convolve_(operands, first, end);
            float* const results = operands.output + first * windows_.channels;
            if (activation_ != nullptr)
              activation_(results, results, nullptr, nullptr, (end - first) * windows_.channels);
          });
  }

 private:
  OperandPlaces places_;
  Windows windows_;
  std::int64_t taps_;
  Kernel activation_;
  decltype(&convolve_depthwise<Input, Weight>) convolve_ = vectorized<convolve_depthwise<Input, Weight>>();
};

}  // namespace

std::optional<DepthwiseWeights> DepthwiseWeights::of(const format::CpuProduct& product,
                                                     std::span<const std::int64_t> exprs) {
  const format::CpuConv* conv = product.geometry_as_CpuConv();
  if (conv == nullptr) return std::nullopt;
  const auto& shape = *conv->weights_shape();
  DepthwiseWeights weights{.channels = exprs[conv->groups()], .taps = 1, .are_codes = product.is_integer()};
  if (weights.channels < 2 || exprs[shape[0]] != weights.channels || exprs[shape[shape.size() - 1]] != 1)
    return std::nullopt;
  for (std::uint32_t axis = 1; axis < shape.size(); ++axis)
    weights.taps = checked_mul(weights.taps, exprs[shape[axis]]);
  return weights;
}

void DepthwiseWeights::pack(std::byte* weights) const {
  with_width(are_codes ? 1 : 4, [&]<class T>(T) {
    T* const packed = reinterpret_cast<T*>(weights);
    const std::vector dense(packed, packed + channels * taps);
    for (std::int64_t i = 0; i < channels * taps; ++i) packed[i] = dense[i % channels * taps + i / channels];
  });
}

std::unique_ptr<Task> make_depthwise_task(const format::CpuProduct& product,
                                          std::span<const std::int64_t> exprs,
                                          const DepthwiseWeights& weights) {
  format::require(DepthwiseWeights::of(product, exprs) == weights,
                  "products of different shapes share their weights");
  if (weights.are_codes)
    return std::make_unique<DepthwiseTask<std::uint8_t, std::int8_t>>(product, exprs, weights.taps);
  return std::make_unique<DepthwiseTask<float, float>>(product, exprs, weights.taps);
}

}  // namespace tare::device::cpu
