// A 1 x 1 convolution and the depthwise one after it, for sm_80 and later. What lies between them is only
// ever in registers.
//
// The weights are the tensor cores' rows and pixels their columns, so each thread gets the sums of the very
// pixels that its windows cover. A thread takes a patch of the output and one vector of channels, and goes
// down it row by row. A warp takes a quad of patches and a group of eight vectors. Patches that touch compute
// their shared input twice.
//
// Config: as depthwise.cuh's, without the dilations and strides in memory, and
//   Stored          the input's type. The first weights lie as [channel][depth]
//   kDepthBytes     a multiple of 8
//   kIsProjected    the epilogue depends on no row and stores nothing, so it may run on any pixel
//   pixel_stride()  of the input, whose pixels are evenly spaced
//   sure_width()    so many inputs from the start of any patch's reach are not beyond the image
// The biases lie as pack_biases() has them.
// Expansion: a body as in tile_epilogue.cuh that depends on no row, and leaves its result in the sums.
#pragma once

#include "arch/warp_mma.cuh"
#include "pointwise/scalar_ops.cuh"

namespace tare {

template <class Config, class Expansion, class Epilogue>
class ExpandDepthwise {
  using C = Config;
  using Index = typename C::Index;
  using Stored = typename C::Stored;
  static constexpr int kVectorSize = Epilogue::kVectorSize, kVectors = C::kChannels / kVectorSize,
                       kChunks = ceil_div(C::kDepthBytes, 32);
  static constexpr int kReachX = (C::kPatchX - 1) * C::kStrideX + C::kWindowX,
                       kReachY = (C::kPatchY - 1) * C::kStrideY + C::kWindowY,
                       kOpenRows = ceil_div(C::kWindowY, C::kStrideY);
  using Words = unsigned[kChunks][2];

  // `x` and `y` are those of its first output.
  struct Patch {
    Index image, y, x;
  };

  const C& config;
  const Expansion& expansion;
  const Stored* input;
  const unsigned lane = threadIdx.x % 32;
  const Index quad, own_vector, vector = least<Index>(own_vector, kVectors - 1);
  const Patch own = patch_of(config, quad, lane % 4), loaded = patch_of(config, quad, lane / 8);
  Words weights[kVectorSize] = {}, pixels[ceil_div(kReachX, 2)] = {};  // the second are of the next input row
  Pack<float, kVectorSize> taps[C::kWindowY][C::kWindowX];
  typename Expansion::Columns constants;
  Pack<float, 4> first_biases[kVectorSize / 2];  // from which the two layers' sums start
  Pack<float, 2> second_biases[kVectorSize / 2];
  float sums[kOpenRows][C::kPatchX][kVectorSize];  // of the next output row, and of those after it

  // Both operands take the depth in this order, which lets a lane load 16 bytes at once.
  TARE_INLINE void load_words(Words& words, const void* start) const {
    constexpr int kPairs = C::kDepthBytes % 16 == 0 ? C::kDepthBytes / 64 : 0;
    TARE_UNROLL for (int pair = 0; pair < kPairs; ++pair) {
      const uint4 part = static_cast<const uint4*>(start)[4 * pair + lane % 4];
      words[2 * pair][0] = part.x, words[2 * pair][1] = part.y;
      words[2 * pair + 1][0] = part.z, words[2 * pair + 1][1] = part.w;
    }
    TARE_UNROLL for (int chunk = 2 * kPairs; chunk < kChunks; ++chunk) {
      if (32 * chunk + 32 > C::kDepthBytes && 32 * chunk + lane % 4 * 8 >= C::kDepthBytes) break;
      const uint2 part = static_cast<const uint2*>(start)[4 * chunk + lane % 4];
      words[chunk][0] = part.x, words[chunk][1] = part.y;
    }
  }

  // Only the ends of a reach can lie outside.
  TARE_INLINE bool has_column(const Patch& patch, int least_dx, int most_dx, int dx) const {
    const Index x = patch.x * C::kStrideX - config.pad_x() + dx;
    return (least_dx >= config.pad_x() || x >= 0) &&
           (most_dx < config.sure_width() || x < config.input_width());
  }
  TARE_INLINE bool has_row(Index y) const { return y >= 0 && y < config.input_height(); }

  TARE_INLINE void load_row(int dy) {
    const Index y = loaded.y * C::kStrideY - config.pad_y() + dy, odd = lane / 4 % 2;
    const Stored* first = input + ((loaded.image * config.input_height() + y) * config.input_width() +
                                   loaded.x * C::kStrideX - config.pad_x() + odd) *
                                      config.pixel_stride();
    // What is outside is masked after the expansion, so it may be left as it is.
    if (dy >= kReachY || !has_row(y) || loaded.image >= config.images()) return;
    TARE_UNROLL for (int dx = 0; dx < kReachX; dx += 2) {
      if (has_column(loaded, dx, dx + 1, dx + odd))
        load_words(pixels[dx / 2], first + dx * config.pixel_stride());
    }
  }

  TARE_INLINE void multiply_row(float (&line)[kReachX + 1][kVectorSize]) const {
    TARE_UNROLL for (int dx = 0; dx < kReachX; dx += 2) {
      TARE_UNROLL for (int channel = 0; channel < kVectorSize; channel += 2) {
        SumOf<Stored> terms[4] = {};
        TARE_UNROLL for (int i = 0; i < (sizeof(Stored) == 2 ? 4 : 0); ++i) terms[i] =
            first_biases[channel / 2][i];
        TARE_UNROLL for (int chunk = 0; chunk < kChunks; ++chunk) {
          const unsigned *upper = weights[channel][chunk], *lower = weights[channel + 1][chunk];
          multiply_by_weights<Stored>(terms, {upper[0], lower[0], upper[1], lower[1]}, pixels[dx / 2][chunk]);
        }
        TARE_UNROLL for (int i = 0; i < 4; ++i) line[dx + i % 2][channel + i / 2] = terms[i];
      }
    }
  }

  // Adds the input rows that complete output row `row` of the patch. Rows before `first_open` are not wanted.
  TARE_INLINE void add_rows(int row, int first_open) {
    TARE_UNROLL for (int last_wy = C::kWindowY - C::kStrideY; last_wy < C::kWindowY; ++last_wy) {
      if (last_wy < first_open * C::kStrideY) continue;
      float line[kReachX + 1][kVectorSize];
      const int dy = row * C::kStrideY + last_wy;
      multiply_row(line);
      load_row(dy + 1 + (last_wy == C::kWindowY - 1 ? most(C::kStrideY - C::kWindowY, 0) : 0));
      const bool is_inside = has_row(own.y * C::kStrideY - config.pad_y() + dy);
      // Skipping costs a move for each output, and masking a selection for each input.
      if (C::kStrideX > 1 && !is_inside) continue;
      TARE_UNROLL for (int dx = 0; dx < kReachX; ++dx) {
        expansion.finish(constants, {}, line[dx], 0, 0, vector);
        const bool counts = (C::kStrideX > 1 || is_inside) && has_column(own, dx, dx, dx);
        TARE_EACH_COMPONENT line[dx][component] = counts ? line[dx][component] : 0;
      }
      TARE_UNROLL for (int open = first_open; open * C::kStrideY <= last_wy; ++open) {
        TARE_UNROLL for (int i = 0; i < C::kWindowX * C::kPatchX; ++i) {
          const int wx = i / C::kPatchX, x = i % C::kPatchX;
          TARE_EACH_COMPONENT sums[open][x][component] +=
              taps[last_wy - open * C::kStrideY][wx][component] * line[x * C::kStrideX + wx][component];
        }
      }
    }
  }

  TARE_INLINE void go_down() {
    TARE_UNROLL for (int i = 0; i < kOpenRows * C::kPatchX; ++i) {
      const int open = i / C::kPatchX, x = i % C::kPatchX;
      TARE_EACH_COMPONENT sums[open][x][component] = open + 1 < kOpenRows
                                                         ? sums[(open + 1) % kOpenRows][x][component]
                                                         : second_biases[component / 2][component % 2];
    }
  }

 public:
  // For the warp that takes this quad of patches, and this group of vectors.
  TARE_INLINE ExpandDepthwise(const C& sizes, const Expansion& body, const Stored* pixels, Index patches,
                              Index group)
      : config(sizes), expansion(body), input(pixels), quad(patches), own_vector(8 * group + lane / 4) {}

  static TARE_INLINE Patch patch_of(const C& config, Index quad, unsigned place) {
    const Index patch = 4 * quad + place, row = patch / config.patches_x();
    return {row / config.patches_y(), row % config.patches_y() * C::kPatchY,
            patch % config.patches_x() * C::kPatchX};
  }

  // `keep` is given each pixel's number in its patch, and what the epilogue has left in its sums. That is any
  // number for a pixel or a vector that does not exist.
  template <class Keep>
  TARE_INLINE void run(const Epilogue& epilogue, const char* first_weights, const float* window,
                       const float* biases, const Keep& keep) {
    TARE_EACH_COMPONENT load_words(weights[component],
                                   first_weights + (vector * kVectorSize + component) * C::kDepthBytes);
    TARE_UNROLL for (int tap = 0; tap < C::kWindowY * C::kWindowX; ++tap)
        taps[tap / C::kWindowX][tap % C::kWindowX] =
            load_pack<kVectorSize>(window + tap * C::kChannels + vector * kVectorSize);
    TARE_UNROLL for (int pair = 0; pair < kVectorSize / 2; ++pair) {
      first_biases[pair] = load_pack<4>(biases + 4 * kVectorSize * vector + 8 * pair);
      second_biases[pair] = load_pack<2>(biases + 4 * kVectorSize * vector + 8 * pair + 4);
    }
    if constexpr (!Expansion::kColumnsAreConstant || !Epilogue::kColumnsAreConstant) wait_for_inputs();
    constants = expansion.load_columns(0, vector);
    const auto columns = epilogue.load_columns(0, vector);
    wait_for_inputs();

    load_row(0);
    TARE_UNROLL for (int i = 0; i < kOpenRows * C::kPatchX; ++i) {
      TARE_EACH_COMPONENT sums[i / C::kPatchX][i % C::kPatchX][component] =
          second_biases[component / 2][component % 2];
    }
    TARE_UNROLL for (int early = kOpenRows - 1; early > 0; --early) add_rows(-early, early), go_down();
    const bool is_real = own_vector < kVectors && own.image < config.images();
    constexpr int kUnrolled = C::kPatchY <= 2 ? C::kPatchY : 1;
    _Pragma("unroll kUnrolled") for (int y = 0; y < C::kPatchY; ++y) {
      add_rows(y, 0);
      const Index first = (own.image * config.output_height() + own.y + y) * config.output_width() + own.x;
      if (C::kIsProjected || (is_real && own.y + y < config.output_height())) {
        TARE_UNROLL for (int x = 0; x < C::kPatchX; ++x) {
          if (C::kIsProjected || config.output_width() % C::kPatchX == 0 || own.x + x < config.output_width())
            epilogue.finish(columns, epilogue.load(0, first + x, vector), sums[0][x], 0, first + x, vector);
        }
      }
      TARE_UNROLL for (int x = 0; x < C::kPatchX; ++x) keep(y * C::kPatchX + x, sums[0][x]);
      go_down();
    }
  }
};

template <class Config, class Expansion, class Epilogue>
TARE_INLINE void expand_depthwise(const Config& config, const Expansion& expansion, const Epilogue& epilogue,
                                  const typename Config::Stored* input, const char* weights,
                                  const float* window, const float* biases) {
  using Index = typename Config::Index;
  constexpr int kGroups = ceil_div(Config::kChannels, 8 * Epilogue::kVectorSize);
  let_next_kernel_start();
  const Index warp = static_cast<Index>(in_order(config)) * (Config::kThreads / 32) + threadIdx.x / 32;
  ExpandDepthwise<Config, Expansion, Epilogue>(config, expansion, input, warp / kGroups, warp % kGroups)
      .run(epilogue, weights, window, biases, [](int, const float*) {});
}

}  // namespace tare
