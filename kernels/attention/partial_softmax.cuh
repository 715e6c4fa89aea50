// One query's attention to a part of the keys, and how such parts are merged, in a fixed order.
//
// Config: kValueDepth; kZeroesNanRows; kZeroesMaskedRows; to_power(), as in running_softmax.cuh.
#pragma once

#include "pointwise/scalar_ops.cuh"

namespace tare {

// The sums are not yet divided by the total, and both are relative to the peak.
template <int kValueDepth>
struct alignas(16) PartialSoftmax {
  float sums[ceil_div(kValueDepth, 8) * 8];
  float peak, total;
};

// Columns `column` on, of kCount parts that lie `stride` apart.
template <int kCount, int kVectorSize, class Config>
struct MergedSoftmax {
  float peak, total = 0, sums[kVectorSize] = {};

  TARE_INLINE MergedSoftmax(const Config& config, const PartialSoftmax<Config::kValueDepth>* parts,
                            int stride, int column) {
    Pack<float, 2> heads[kCount];
    Pack<float, kVectorSize> vectors[kCount];
    TARE_UNROLL for (int i = 0; i < kCount; ++i) {
      heads[i] = load_pack<2>(&parts[i * stride].peak);
      vectors[i] = load_pack<kVectorSize>(parts[i * stride].sums + column);
    }
    peak = heads[0][0];
    TARE_UNROLL for (int i = 1; i < kCount; ++i) peak = fmaxf(peak, heads[i][0]);
    const float base = peak == __uint_as_float(0xFF800000) ? 0 : peak;
    TARE_UNROLL for (int i = 0; i < kCount; ++i) {
      const float shrink = exp2_quick((heads[i][0] - base) * config.to_power());
      total += shrink * heads[i][1];
      TARE_EACH_COMPONENT sums[component] += shrink * vectors[i][component];
    }
  }
};

// Runs the epilogue on one vector of a query, from its kCount parts.
template <int kCount, class Config, class Epilogue, class Index>
TARE_INLINE void finish_query(const Config& config, const Epilogue& epilogue,
                              const PartialSoftmax<Config::kValueDepth>* parts, int stride, Index batch,
                              Index query, int vector) {
  constexpr int kVectorSize = Epilogue::kVectorSize;
  const auto columns = epilogue.load_columns(batch, vector);
  const auto loaded = epilogue.load(batch, query, vector);
  MergedSoftmax<kCount, kVectorSize, Config> all(config, parts, stride, vector * kVectorSize);
  const bool is_zero =
      (Config::kZeroesNanRows && !(all.total > 0)) || (Config::kZeroesMaskedRows && all.total == 0);
  const float scale = quick_div(1, all.total);
  TARE_EACH_COMPONENT all.sums[component] = is_zero ? 0 : all.sums[component] * scale;
  epilogue.finish(columns, loaded, all.sums, batch, query, vector);
}

}  // namespace tare
