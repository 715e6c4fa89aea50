// Random numbers. Each is a hash of a seed and its position, so every target draws the same.
#include <cmath>
#include <numbers>

#include "ir/core/indexing.h"
#include "onnx/import/operator_table.h"
#include "onnx/import/random_seeds.h"
#include "onnx/import/tensor.h"

namespace tare::onnx {
namespace {

Expr bits(const At& at, std::uint64_t value) {
  return at.constant(DataType::Int64, {.integer = static_cast<std::int64_t>(value)});
}

// SplitMix64's output for step `counter` from the state `start`.
Expr hash(const At& at, Expr start, Expr counter) {
  const auto stirred = [](Expr x, int shift) {
    return apply(Op::Xor, x, apply(Op::ShiftRight, x, 1.0 * shift));
  };
  Expr x = start + counter * bits(at, 0x9e3779b97f4a7c15);
  x = stirred(x, 30);
  x = stirred(x * bits(at, 0xbf58476d1ce4e5b9), 27);
  return stirred(x * bits(at, 0x94d049bb133111eb), 31);
}

class Draws {
 public:
  Draws(Emitter& g, Call& c, Dims shape)
      : context_seed_(c.seeds().context_seed()),
        node_seed_(c.seeds().node_seed(c.attribute<float>("seed"))),
        rounds_(g.facts().rounds()),
        shape_(std::move(shape)) {}

  // In (0, 1), as a Float32 or a Float64. `draw` is 0 or 1: an element has two.
  Expr uniform(const At& at, DataType type, int draw = 0) const {
    const int precision = type == DataType::Float64 ? 52 : 23;
    Expr seed = bits(at, 0);
    for (std::size_t k = 0; k < context_seed_.size(); ++k)
      seed = seed + at.index(context_seed_[k]) * bits(at, std::uint64_t{1} << k * RandomSeeds::kPartBits);
    Expr start = hash(at, hash(at, seed, bits(at, 1)), bits(at, node_seed_));
    for (const Dim& round : rounds_) start = hash(at, start, at.index(round));
    const Expr drawn = hash(at, start, at.index(ir::flatten(at.position(), shape_) * 2 + draw));
    return (apply(Op::ShiftRight, drawn, 64.0 - precision).to(type) + 0.5) * std::ldexp(1.0, -precision);
  }

 private:
  Dims context_seed_;
  std::uint64_t node_seed_;
  Dims rounds_, shape_;
};

template <bool is_like>
ir::ResultType result_of(Emitter& g, Call& c) {
  const Integers listed = is_like ? Integers() : c.required<Integers>("shape");
  const DataType fallback = is_like ? g.type(c.input(0)) : DataType::Float32;
  const DataType type = data_type(c.integer("dtype", static_cast<int>(fallback)));
  if (!is_float(type)) invalid("its result is {}, but must be a float", name_of(type));
  return {type, is_like ? g.shape(c.input(0)) : Dims(listed.begin(), listed.end())};
}

template <bool is_like>
Outputs random_uniform(Emitter& g, Call& c) {
  const ir::ResultType result = result_of<is_like>(g, c);
  const double low = c.real("low", 0), high = c.real("high", 1);
  const Draws draws(g, c, result.shape);
  return g.compute(result.type, result.shape, [&](const At& at) {
    return draws.uniform(at, compute_type(result.type)) * (high - low) + low;
  });
}

// By the Box-Muller transform.
template <bool is_like>
Outputs random_normal(Emitter& g, Call& c) {
  const ir::ResultType result = result_of<is_like>(g, c);
  const double mean = c.real("mean", 0), scale = c.real("scale", 1);
  const Draws draws(g, c, result.shape);
  return g.compute(result.type, result.shape, [&](const At& at) {
    const DataType working = compute_type(result.type);
    const Expr radius = apply(Op::Sqrt, apply(Op::Log, draws.uniform(at, working)) * -2);
    return radius * apply(Op::Cos, draws.uniform(at, working, 1) * std::numbers::pi) * scale + mean;
  });
}

Outputs bernoulli(Emitter& g, Call& c) {
  const ValueId chances = c.float_input(0);
  const DataType type = data_type(c.integer("dtype", static_cast<int>(g.type(chances))));
  const Draws draws(g, c, g.shape(chances));
  return g.compute(type, g.shape(chances), [&](const At& at) {
    const Expr chance = at(chances);
    return draws.uniform(at, chance.type()) < chance;
  });
}

// The class whose logit is largest once Gumbel noise is added is a fair draw.
Outputs multinomial(Emitter& g, Call& c) {
  const ValueId logits = c.float_input(0);
  c.require_rank(logits, 2, 2);
  const DataType type = data_type(c.integer("dtype", static_cast<int>(DataType::Int32)));
  if (!is_integer(type)) invalid("its result is {}, but must be an integer", name_of(type));
  const Dims shape{g.shape(logits)[0], c.positive("sample_size", 1), g.shape(logits)[1]};
  if (shape[2] == 0) invalid("it has no classes");
  const Draws draws(g, c, shape);
  const ValueId scores = g.compute(DataType::Float64, shape, [&](const At& at) {
    const Expr noise = apply(Op::Log, -apply(Op::Log, draws.uniform(at, DataType::Float64)));
    return at.load(logits, {at[0], at[2]}).to(DataType::Float64) - noise;
  });
  return g.cast(g.reshaped(g.arg_extreme(Op::ReduceMax, scores, 2, false), part(shape, 0, 2)), type);
}

}  // namespace

Operators random_operators() {
  static constexpr Operator kOperators[] = {
      {"Bernoulli", 15, bernoulli},
      {"Multinomial", 7, multinomial},
      {"RandomNormal", 1, random_normal<false>},
      {"RandomNormalLike", 1, random_normal<true>},
      {"RandomUniform", 1, random_uniform<false>},
      {"RandomUniformLike", 1, random_uniform<true>},
  };
  return kOperators;
}

}  // namespace tare::onnx
