#include "base/dim.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/float16.h"
#include "ir/core/indexing.h"

namespace tare {
namespace {

Dim batch() { return Dim::symbol(0, 1, 4, 8); }
Dim length() { return Dim::symbol(1, 1, 16, 64); }

TEST(Dim, AReshapeAndItsInverseCancel) {
  for (const Dims& shape :
       {Dims{3, 7, 12, 64}, Dims{batch(), length(), 12, 64}, Dims{batch(), 12, length() + 1, 8}}) {
    const Dim flat = Dim::variable(0, product(shape));
    EXPECT_EQ(ir::flatten(ir::unflatten(flat, shape), shape).text(), flat.text());
    EXPECT_EQ(ir::unflatten(ir::dense_offset(shape), shape), ir::axis_variables(shape)) << shape_text(shape);
  }
}

TEST(Dim, DividesPolynomialsExactlyOrNotAtAll) {
  EXPECT_EQ(exact_div(batch() * (length() + 1) * 768, (length() + 1) * 12), batch() * 64);
  EXPECT_FALSE(exact_div(batch() * 6 + 1, 2));
  EXPECT_FALSE(exact_div(batch(), length()));
}

TEST(Dim, NamesOverflowAndUnknownSizes) {
  EXPECT_THROW(Dim(INT64_MAX) + 1, Error);
  EXPECT_THROW(length().constant(), Error);
  EXPECT_EQ(min(length(), INT64_MAX), length());
}

TEST(Dim, AWindowOnADynamicImageStaysInItsRow) {
  const Dim width = length() + 1, half = floor_div(width, 2), y = Dim::variable(0, batch());
  const Dim x = 2 * Dim::variable(1, half) + Dim::variable(2, 2);
  EXPECT_EQ(min(x, width - 1), x);
  const Dim clamped = min(x + 3, width - 1);
  EXPECT_EQ(ir::unflatten(y * width + clamped, Dims{batch(), width}), (Dims{y, clamped}));
  EXPECT_TRUE(always_at_most(2 * floor_div(width, 8), floor_div(width, 4)));
}

TEST(Dim, APositionInADynamicShapeStaysWithinIt) {
  const Dims shape{batch(), length() + 1, 3};
  EXPECT_EQ(ir::unflatten(Dim::variable(0, product(shape)), shape)[0].highest(), 7);
}

TEST(Dim, WhatIsProvedOfSizesHoldsAtEverySize) {
  std::mt19937 random(0);
  const auto below = [&](unsigned limit) { return static_cast<std::int64_t>(random() % limit); };
  const std::function<Dim(int)> size = [&](int depth) -> Dim {
    if (depth == 0) return (below(3) == 0 ? batch() : length()) + below(3);
    const Dim a = size(depth - 1), b = size(static_cast<int>(below(depth)));
    const std::int64_t divisor = 2 + below(3);
    const Dims choices{min(a, b), max(a, b), floor_div(a, divisor), floor_div(a, divisor) * divisor, a - b};
    return choices[below(choices.size())];
  };
  int proved = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Dim a = size(2), b = size(2), margin = b - a;
    if (margin.lowest() >= 0 || !always_at_most(a, b)) continue;
    ++proved;
    for (int at = 0; at < 8 * 64; ++at) {
      ASSERT_GE(margin.evaluate([&](const Atom& leaf) { return 1 + (leaf.id == 0 ? at % 8 : at / 8); }), 0)
          << margin.text();
    }
  }
  EXPECT_GT(proved, 100);
}

// Builds an expression and its plain value side by side.
class RandomExpression {
 public:
  struct Both {
    Dim dim;
    std::int64_t value;
  };

  explicit RandomExpression(unsigned seed) : random_(seed) {
    symbols_ = {{batch(), 1 + below(8)}, {length(), 1 + below(64)}};
    for (int id = 0; id < 4; ++id) {
      const Both extent = size();
      variables_.push_back(
          {Dim::variable(id, extent.dim), below(3) == 0 ? extent.value - 1 : below(extent.value)});
    }
  }

  Both index(int depth) {
    if (depth == 0) return variables_[below(4)];
    const Both a = index(depth - 1), b = index(static_cast<int>(below(depth))), n = size();
    switch (below(8)) {
      case 0: return {a.dim - n.dim, a.value - n.value};
      case 1: return {a.dim - b.dim, a.value - b.value};
      case 2: return {floor_div(a.dim, n.dim), floor_div(a.value, n.value)};
      case 3: return {floor_mod(a.dim, n.dim), floor_mod(a.value, n.value)};
      case 4: return {max(min(a.dim, n.dim), b.dim), std::max(std::min(a.value, n.value), b.value)};
      case 5: return {floor_div(a.dim, n.dim) * n.dim * 2 + floor_mod(a.dim, n.dim) * 2, 2 * a.value};
      default: return {a.dim * n.dim + b.dim, a.value * n.value + b.value};
    }
  }

  std::int64_t evaluate(const Dim& dim) const {
    return dim.evaluate([&](const Atom& leaf) {
      return (leaf.kind == Atom::Kind::Symbol ? symbols_ : variables_).at(leaf.id).value;
    });
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  Both size() {
    const std::int64_t factor = std::array{1, 2, 3, 4, 6, 8, 12}[below(7)], extra = below(4) == 0 ? 1 : 0;
    const Both symbol = symbols_[below(2)];
    return below(3) > 0 ? Both{factor, factor}
                        : Both{(symbol.dim + extra) * factor, (symbol.value + extra) * factor};
  }

  std::mt19937 random_;
  std::vector<Both> symbols_, variables_;
};

TEST(Dim, SimplifyingKeepsValuesAndBoundsHold) {
  for (unsigned seed = 0; seed < 10000; ++seed) {
    RandomExpression maker(seed);
    const auto [dim, value] = maker.index(4);
    ASSERT_EQ(maker.evaluate(dim), value) << seed << ": " << dim.text();
    ASSERT_TRUE(dim.lowest() <= value && value <= dim.highest()) << seed << ": " << dim.text();
    const auto other = maker.index(2);
    ASSERT_TRUE(!always_less(dim, other.dim) || value < other.value) << seed;
  }
}

TEST(Float16, EveryHalfRoundTripsAndTiesGoToEven) {
  for (std::uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float value = half_to_float(bits), middle = (value + half_to_float(bits + 1)) / 2;
    ASSERT_EQ(float_to_half(value), bits);
    ASSERT_EQ(float_to_half(-value), bits | 0x8000);
    ASSERT_EQ(float_to_half(middle), bits + bits % 2);
  }
  EXPECT_EQ(half_to_float(1), 0x1p-24F);
  EXPECT_EQ(half_to_float(0x7BFF), kFloat16Max);
  EXPECT_EQ(float_to_half(65520), 0x7C00);
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
}

}  // namespace
}  // namespace tare
