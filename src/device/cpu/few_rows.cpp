#include "device/cpu/few_rows.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/checked.h"
#include "device/cpu/own_products.h"
#include "device/cpu/team_size.h"
#include "device/cpu/vectorize.h"
#include "format/fields.h"
#include "format/validate_cpu.h"

namespace tare::device::cpu {
namespace {

// Some columns of one matrix. `pitch` is that of the weights' rows, as they lie.
struct FewRows {
  const float *input, *weights;
  float* output;
  std::int64_t rows, columns, depth, pitch, output_pitch;
};

// So many of the weights' rows are read side by side, and serve every row of the input before the next.
constexpr std::int64_t kStreams = 8;

template <std::int64_t kCount>
void add_rows(const FewRows& part, std::int64_t k) {
  const float* weights = part.weights + k * part.pitch;
  for (std::int64_t row = 0; row < part.rows; ++row) {
    float factors[kCount];
    std::copy_n(part.input + row * part.depth + k, kCount, factors);
    float* const output = part.output + row * part.output_pitch;
#pragma omp simd
    for (std::int64_t column = 0; column < part.columns; ++column) {
      float sum = 0;
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < kCount; ++i) sum += factors[i] * weights[i * part.pitch + column];
      output[column] += sum;
    }
  }
}

void multiply_by_rows(const FewRows& part) {
  for (std::int64_t row = 0; row < part.rows; ++row)
    std::fill_n(part.output + row * part.output_pitch, part.columns, 0);
  std::int64_t k = 0;
  for (; k + kStreams <= part.depth; k += kStreams) add_rows<kStreams>(part, k);
  for (; k < part.depth; ++k) add_rows<1>(part, k);
}

// The order of the additions is the same for any `kCount`.
template <std::int64_t kCount>
void dot_columns(const FewRows& part, std::int64_t first) {
  constexpr std::int64_t kLanes = 16;
  const float* weights = part.weights + first * part.pitch;
  for (std::int64_t row = 0; row < part.rows; ++row) {
    const float* input = part.input + row * part.depth;
    float sums[kCount][kLanes] = {};
    std::int64_t k = 0;
    for (; k + kLanes <= part.depth; k += kLanes) {
#pragma GCC unroll 4
      for (std::int64_t column = 0; column < kCount; ++column) {
#pragma omp simd
        for (std::int64_t i = 0; i < kLanes; ++i)
          sums[column][i] += input[k + i] * weights[column * part.pitch + k + i];
      }
    }
#pragma GCC unroll 4
    for (std::int64_t column = 0; column < kCount; ++column) {
      float quarter[4];
      const float* lanes = sums[column];
#pragma omp simd
      for (std::int64_t i = 0; i < 4; ++i)
        quarter[i] = (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]);
      float sum = (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
      for (std::int64_t i = k; i < part.depth; ++i) sum += input[i] * weights[column * part.pitch + i];
      part.output[row * part.output_pitch + first + column] = sum;
    }
  }
}

void multiply_by_columns(const FewRows& part) {
  std::int64_t column = 0;
  for (; column + 4 <= part.columns; column += 4) dot_columns<4>(part, column);
  for (; column < part.columns; ++column) dot_columns<1>(part, column);
}

class FewRowsTask final : public Task {
 public:
  FewRowsTask(const format::CpuProduct& product, std::span<const std::int64_t> exprs)
      : places_(product, exprs),
        matmul_(*product.geometry_as_CpuMatmul()),
        items_(exprs[matmul_.batch()]),
        m_(exprs[matmul_.m()]),
        n_(exprs[matmul_.n()]),
        k_(exprs[matmul_.k()]),
        activation_(activation_of(product)) {
    for (const std::uint32_t expr : format::items(matmul_.batch_shape())) batch_shape_.push_back(exprs[expr]);
    for (const std::uint32_t expr : format::items(matmul_.weights_strides())) strides_.push_back(exprs[expr]);
    if (strides_.empty())
      batch_shape_ = {items_}, strides_ = {n_ * k_, matmul_.transposed_weights() ? k_ : n_};
  }

  void run(std::span<std::byte* const> buffers) override {
    // A part's sums stay in the first-level cache.
    constexpr std::int64_t kMostSums = 4096, kVector = 16, kLeastSharedWork = 1 << 16;
    if (items_ * m_ * n_ == 0) return;
    const std::int64_t threads = items_ * m_ * n_ * k_ < kLeastSharedWork ? 1 : TeamSize::current();
    const std::int64_t vectors = ceil_div(n_, kVector),
                       slices = std::min(vectors, round_up(ceil_div(n_ * m_, kMostSums),
                                                           threads / std::gcd(threads, items_)));
#pragma omp parallel for schedule(static) if (threads > 1)
    for (std::int64_t part = 0; part < items_ * slices; ++part) {
      const std::int64_t slice = part % slices;
      multiply(buffers, part / slices, vectors * slice / slices * kVector,
               std::min(vectors * (slice + 1) / slices * kVector, n_));
    }
  }

 private:
  void multiply(std::span<std::byte* const> buffers, std::int64_t item, std::int64_t first,
                std::int64_t end) const {
    std::int64_t offset = first * (matmul_.transposed_weights() ? strides_.back() : 1);
    for (std::int64_t axis = std::ssize(batch_shape_) - 1, left = item; axis >= 0;
         left /= batch_shape_[axis--])
      offset += left % batch_shape_[axis] * strides_[axis];
    const FewRows part{places_.input.in(buffers) + (matmul_.shared_input() ? 0 : item * m_ * k_),
                       places_.weights.in(buffers) + offset,
                       places_.output.in(buffers) + item * m_ * n_ + first,
                       m_,
                       end - first,
                       k_,
                       strides_.back(),
                       n_};
    multiply_(part);
    const float* bias = places_.bias.in(buffers);
    for (float* row = part.output; row < part.output + m_ * n_; row += n_) {
      if (bias != nullptr) add_(row, row, bias + first, nullptr, part.columns);
      if (activation_ != nullptr) activation_(row, row, nullptr, nullptr, part.columns);
    }
  }

  OperandPlaces places_;
  const format::CpuMatmul& matmul_;
  std::int64_t items_, m_, n_, k_;
  std::vector<std::int64_t> batch_shape_, strides_;
  Kernel activation_, add_ = find_kernel(format::CpuOp::Add, DataType::Float32);
  void (*multiply_)(const FewRows&) = matmul_.transposed_weights() ? vectorized<multiply_by_columns>()
                                                                   : vectorized<multiply_by_rows>();
};

}  // namespace

std::unique_ptr<Task> make_few_rows_task(const format::CpuProduct& product,
                                         std::span<const std::int64_t> exprs) {
  const format::CpuMatmul* matmul = product.geometry_as_CpuMatmul();
  if (matmul == nullptr || product.packs_weights() || product.is_integer()) return nullptr;
  if (format::items(matmul->weights_strides()).size() == 0 && exprs[matmul->m()] > format::kFewCpuRows)
    return nullptr;
  return std::make_unique<FewRowsTask>(product, exprs);
}

}  // namespace tare::device::cpu
