// Fourier transforms, as products with a matrix of roots of unity, and the mel filter bank.
#include <cmath>
#include <numbers>

#include "onnx/import/operator_table.h"
#include "onnx/import/tensor.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

// (length, 2): the cosine and the sine of each multiple of 2 pi / length. Those that are 0 are exactly 0.
ValueId roots_of_unity(Emitter& g, DataType type, const Dim& length) {
  return g.compute(type, {length, 2}, [&](const At& at) {
    // A sine is the cosine a quarter turn earlier. A whole turn has 4 * length of these steps.
    const Expr steps = at.index(at[0] * 4 - at[1] * length), quarter = at.index(length);
    const Expr is_zero = equal(apply(Op::Rem, steps + quarter, quarter * 2), 0.0);
    const Expr quarters = steps.to(DataType::Float64) / quarter.to(DataType::Float64);
    return select(is_zero, 0.0, apply(Op::Cos, quarters * (std::numbers::pi / 2)));
  });
}

struct Transform {
  Dim length;
  bool is_one_sided = false;
  bool is_inverse = false;

  bool gives_real() const { return is_inverse && is_one_sided; }
  Dim bins() const { return is_one_sided ? floor_div(length, 2) + 1 : length; }
};

// The share of part at[1] (0 is real, 1 imaginary) of input at[0] in part at[3] of output at[2].
Expr coefficient(const At& at, const Transform& transform, ValueId roots) {
  const Expr input = at.index(at[0]), length = at.index(transform.length);
  const Dim phase = apply(Op::Rem, input * at.index(at[2]), length).as_index(transform.length);
  const Expr cosine = at.load(roots, {phase, 0}), sine = at.load(roots, {phase, 1});
  const Expr is_same_part = equal(at.index(at[1]), at.index(at[3]));
  if (!transform.is_inverse) return select(is_same_part, cosine, select(at.less(0, at[1]), sine, -sine));
  if (!transform.is_one_sided) return select(is_same_part, cosine, select(at.less(0, at[1]), -sine, sine));
  // Each bin also stands for its mirror image, unless it is its own.
  const Expr share = select(is_same_part, cosine, -sine);
  return select(equal(apply(Op::Rem, input * 2, length), 0.0), share, share * 2);
}

// Transforms the second last axis. The last has one or two parts.
ValueId transform_rows(Emitter& g, ValueId x, const Transform& transform) {
  const DataType type = g.type(x);
  const int axis = g.rank(x) - 2;
  const Dims rows = part(g.shape(x), 0, axis);
  const Dim parts = g.shape(x).back();
  if (parts != 1 && parts != 2) invalid("its input's last size is {}, but must be 1 or 2", parts.text());
  if (transform.is_one_sided && !transform.is_inverse && parts != 1) invalid("onesided needs a real input");
  g.at_least(transform.length, 1);

  const Dim used = min(g.shape(x)[axis], transform.is_inverse ? transform.bins() : transform.length);
  const Dims result = transform.gives_real() ? Dims{transform.length, 1} : Dims{transform.bins(), 2};
  const ValueId roots = roots_of_unity(g, type, transform.length);
  const ValueId matrix = g.compute(type, joined({used, parts}, result),
                                   [&](const At& at) { return coefficient(at, transform, roots); });
  const ValueId signal = g.reshaped(g.slice(x, axis, 0, used), joined(rows, {used * parts}));
  const ValueId sums = g.numpy_matmul(signal, g.reshaped(matrix, {used * parts, product(result)}));
  if (!transform.is_inverse) return g.reshaped(sums, joined(rows, result));
  const ValueId means = g.compute(type, g.shape(sums), [&](const At& at) {
    const Expr sum = at(sums);
    return sum / at.index(transform.length).to(type);
  });
  return g.reshaped(means, joined(rows, result));
}

Outputs dft(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  c.require_rank(x, 2);
  const int rank = g.rank(x);
  const int axis =
      c.opset() < 20 ? c.axis(rank, 1) : resolve_axis(c.has_input(2) ? c.known_dim(2).constant() : -2, rank);
  if (axis == rank - 1) invalid("its axis is the last, which holds the real and imaginary parts");
  Transform transform{g.shape(x)[axis], c.flag("onesided"), c.flag("inverse")};
  if (transform.gives_real()) transform.length = (transform.length - 1) * 2;
  if (c.has_input(1)) transform.length = c.known_dim(1);
  std::vector<int> order = axis_range(0, rank);
  std::swap(order[axis], order[rank - 2]);
  return g.transpose(transform_rows(g, g.transpose(x, order), transform), order);
}

Outputs stft(Emitter& g, Call& c) {
  const ValueId x = c.float_input(0);
  c.require_rank(x, 2, 3);
  // PyTorch leaves out the last axis of a real signal.
  const Dims shape = g.rank(x) == 2 ? joined(g.shape(x), {1}) : g.shape(x);
  const ValueId signal = g.reshaped(x, shape);
  const Dim step = c.known_dim(1);
  if (c.has_input(2)) c.require_rank(c.input_of(2, g.type(x)), 1, 1);
  const Dim length = c.has_input(3) ? c.known_dim(3) : (c.has_input(2) ? g.shape(c.input(2))[0] : shape[1]);
  if (c.has_input(2)) c.require_shape(c.input(2), {length});
  if (!g.require(SizeRule::AtLeast, step, 1)) invalid("its frame_step, {}, must be positive", step.text());
  if (!g.require(SizeRule::AtLeast, shape[1], length))
    invalid("a frame of {} is longer than the signal, which has {}", length.text(), shape[1].text());

  const Dim count = max(floor_div(shape[1] - length, step) + 1, 1);
  const ValueId frames = g.compute(g.type(x), {shape[0], count, length, shape[2]}, [&](const At& at) {
    const Expr sample = at.load(signal, {at[0], at[1] * step + at[2], at[3]});
    return c.has_input(2) ? sample * at.load(c.input(2), {at[2]}) : sample;
  });
  return transform_rows(g, frames, {length, c.flag("onesided", true)});
}

Outputs mel_weight_matrix(Emitter& g, Call& c) {
  const std::int64_t bands = c.known_dim(0).constant(), length = c.known_dim(1).constant();
  const double rate = c.known_real(2);
  if (bands < 0 || bands > kMaxNodes || length < 1 || !(rate > 0))
    invalid("its number of bins, length or sample rate is out of range");
  const auto mel_of = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double low = mel_of(c.known_real(3)), step = (mel_of(c.known_real(4)) - low) / (bands + 2);
  std::vector<double> corners(bands + 2);
  for (std::size_t k = 0; k < corners.size(); ++k) {
    const double hertz = 700 * (std::pow(10, (k * step + low) / 2595) - 1);
    corners[k] = std::floor((static_cast<double>(length) + 1) * hertz / rate);
  }
  const ValueId table = g.from_reals(DataType::Float64, {bands + 2}, corners);
  return g.compute(data_type(c.integer("output_datatype", 1)), {length / 2 + 1, bands}, [&](const At& at) {
    const Expr bin = at.index(at[0]).to(DataType::Float64), left = at.load(table, {at[1]});
    const Expr peak = at.load(table, {at[1] + 1}), right = at.load(table, {at[1] + 2});
    const Expr rising = (bin - left) / maximum(peak - left, 1.0);
    const Expr falling = (right - bin) / maximum(right - peak, 1.0);
    return select(equal(bin, peak), 1.0, maximum(select(bin < peak, rising, falling), 0.0));
  });
}

}  // namespace

Operators signal_operators() {
  static constexpr Operator kOperators[] = {
      {"DFT", 17, dft, "Known: dft_length, axis. Its work is the length squared"},
      {"MelWeightMatrix", 17, mel_weight_matrix, "Known: every input"},
      {"STFT", 17, stft, "Known: frame_step, frame_length"},
  };
  return kOperators;
}

}  // namespace tare::onnx
