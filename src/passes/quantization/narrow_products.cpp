#include "passes/quantization/narrow_products.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "ir/core/indexing.h"
#include "ir/core/matrices.h"
#include "ir/eval/repack.h"
#include "passes/editing.h"
#include "passes/quantization/zero_points.h"

namespace tare::passes {
namespace {

using namespace ir;

// No sum of so many products of codes passes 32 bits.
constexpr std::int64_t kMostIntegerDepth = 65536;

// A product of two computed values that is no wider than this may be attention's, whose kernels take floats.
constexpr std::int64_t kWidestHead = 256;

bool is_8_bit_integer(DataType type) { return type == DataType::Int8 || type == DataType::UInt8; }

// The longest run along the depth, variable 1 of `axes`, within which the parameter stays the same. 0 if it
// never changes.
std::int64_t block_of(const Parameter& parameter, const Dims& axes) {
  if (!parameter.index.uses_variable(1)) return 0;
  const std::int64_t depth = axes[1].constant();
  const auto at = [&](std::int64_t k) {
    return parameter.index.evaluate([&](const Atom& axis) { return axis.id * k; });
  };
  std::int64_t block = 1;
  while (block < depth && at(block) == at(0)) ++block;
  const Dims fine = axis_variables(Dims{axes[0], ceil_div(depth, block), block});
  return at_position(parameter.index, Dims{fine[0], fine[1] * block + fine[2]}).uses_variable(2) ? 1 : block;
}

class ProductNarrower {
 public:
  ProductNarrower(GraphBuilder& builder, LazyConstants& constants, const NarrowProducts& target, Node& node)
      : builder_(builder),
        graph_(builder.graph()),
        constants_(constants),
        target_(target),
        node_(node),
        rank_(static_cast<int>(node.axes.size())),
        is_conv_(node.as<Conv>() != nullptr),
        is_real_(is_float(graph_[node.views()[0]->value].type)) {}

  void run(std::optional<CodedView> a, std::optional<CodedView> b) {
    if (!b) return;
    if (a && !leaves_the_sum(*a, 0)) a.reset();
    const bool is_weights = is_fixed(*b), are_apart = a && leaves_the_sum(*b, 1);
    if (are_apart && can_multiply(*a, *b) && (is_weights || !is_real_ || !may_be_attention())) {
      multiply_codes(*a, *b, is_weights);
    } else if (is_real_) {
      // Other constants stay floats, since later passes may scale them, and FP16 would then round.
      if (is_weights ? !keep_weights_narrow(*b) : constants_.can_fold(b->codes.value)) return;
      if (are_apart && !is_weights) center(*b, 1);
      if (are_apart) center(*a, 0);
    }
    if (is_changed_) write_epilogue();
  }

 private:
  DataType type_of(const CodedView& operand) const { return graph_[operand.codes.value].type; }

  Dim depth() const {
    return is_conv_ ? product(std::span(node_.views()[1]->shape).subspan(1)) : node_.views()[0]->shape.back();
  }

  bool is_fixed(const CodedView& operand) {
    const auto is_known = [&](const Parameter& p) { return p.source == kNoValue || graph_[p.source].data; };
    // A Matmul repeats its weights along the batch, whose size a run may choose.
    const View codes = by_column(operand.codes).value_or(operand.codes);
    return is_static(codes) && is_known(operand.scale) && is_known(operand.zero) &&
           constants_.fold(operand.codes.value);
  }

  // Whether the scale and the zero point are the same for every term of a sum.
  bool leaves_the_sum(const CodedView& operand, int side) const {
    const auto is_summed = [&](const Atom& atom) {
      return atom.kind == Atom::Kind::Variable && (is_conv_ ? atom.id > 0 : atom.id == rank_ - 1 - side);
    };
    return !operand.scale.index.any_atom(is_summed) && !operand.zero.index.any_atom(is_summed);
  }

  Parameter over_product(const Parameter& parameter, int side) const {
    return is_conv_ && side == 1 ? parameter.at(Dims{axis_variables(node_.axes).back()}) : parameter;
  }

  bool can_multiply(const CodedView& a, const CodedView& b) const {
    if (type_of(a) == DataType::Float8E4M3FN)
      return target_.has_float8 && type_of(b) == type_of(a) && a.zero.is(0) && b.zero.is(0);
    const bool zero_is_code = b.zero.source == kNoValue ? b.zero.number == std::round(b.zero.number)
                                                        : graph_[b.zero.source].type == type_of(b);
    return is_8_bit_integer(type_of(a)) && is_8_bit_integer(type_of(b)) && zero_is_code &&
           depth().highest() <= kMostIntegerDepth;
  }

  bool may_be_attention() const {
    return !is_conv_ && std::min(depth().highest(), node_.axes.back().highest()) <= kWidestHead;
  }

  void take_operand(const View& view, int side, const Parameter& scale) {
    *node_.views()[side] = view;
    scales_[side] = over_product(scale, side);
    is_changed_ = true;
  }

  // The weights with their columns first. Unset for a Matmul's that differ along its batch.
  std::optional<View> by_column(const View& weights) const {
    return is_conv_ ? weights : weight_matrix(graph_, {weights, weights});
  }

  // A parameter of the weights, over (column, depth).
  Parameter by_column(const Parameter& parameter, const Dims& axes) const {
    const Dims at = axis_variables(axes);
    if (is_conv_) return parameter.at(Dims{at[0]});
    Dims position(rank_ - 2);
    position.insert(position.end(), {at[1], at[0]});
    return parameter.at(position);
  }

  // The view through which the node reads a dense value of by_column()'s shape, or one with longer rows.
  View as_operand(ValueId dense) const {
    if (is_conv_) return graph_.view_of(dense);
    View view{dense, node_.views()[1]->shape, Dims(rank_)};
    view.strides[rank_ - 2] = 1;
    view.strides[rank_ - 1] = graph_[dense].shape.back();
    return view;
  }

  // Takes each run of `block` codes less its zero point, if all then fit a signed type of as many bits.
  static bool recenter(Value& weights, const std::vector<float>& zeros, std::int64_t block) {
    const DataType type = is_4_bit(weights.type) ? DataType::Int4 : DataType::Int8;
    const auto is_zero = [](float zero) { return zero == 0; };
    if (weights.type != DataType::UInt8 && weights.type != DataType::UInt4 &&
        std::ranges::all_of(zeros, is_zero))
      return true;
    if (!is_integer(weights.type)) return false;
    const int sign = is_signed_integer(weights.type) ? 128 : 0;
    const auto low = static_cast<int>(lowest_of(type)), high = static_cast<int>(highest_of(type));
    std::vector<std::byte> centered(weights.data->size());
    const std::byte* codes = weights.data->data();
    for (std::size_t run = 0; run < zeros.size(); ++run) {
      if (zeros[run] != std::round(zeros[run]) || std::fabs(zeros[run]) > 255) return false;
      const int zero = static_cast<int>(zeros[run]);
      for (std::size_t i = run * block; i < (run + 1) * block; ++i) {
        const int code = (std::to_integer<int>(codes[i]) ^ sign) - sign - zero;
        if (code < low || code > high) return false;
        centered[i] = static_cast<std::byte>(code);
      }
    }
    weights.type = type;
    weights.data = Bytes(std::move(centered));
    return true;
  }

  Value dense_copy(const View& weights) const {
    const Value& source = graph_[weights.value];
    return {source.name, source.type, weights.shape, repack(graph_, weights, source.type)};
  }

  // For weights whose zero point is one for each column.
  std::optional<View> without_zero_point(const CodedView& b) {
    if (b.zero.is(0) && !(is_integer(type_of(b)) && !is_signed_integer(type_of(b)))) return b.codes;
    const auto matrix = by_column(b.codes);
    if (!matrix) return std::nullopt;
    const Dims axes{matrix->shape[0], 1};
    Value weights = dense_copy(*matrix);
    if (!recenter(weights, constants_.elements(by_column(b.zero, axes), axes), depth().constant()))
      return std::nullopt;
    return as_operand(graph_.add_value(std::move(weights)));
  }

  // A thin image is copied anyway. Padding it with its zero point spares the epilogue a table for the
  // borders.
  void pad_thin_image(const Parameter& zero) {
    auto* conv = node_.as<Conv>();
    if (conv == nullptr || conv->groups > 1 || conv->input.shape.back().highest() >= 16 || zero.is(0) ||
        zero.index.has_variables() || zero.number != std::round(zero.number) ||
        may_be_empty(conv->input.shape) || std::ranges::count(conv->pads, 0) == std::ssize(conv->pads))
      return;
    const View image = conv->input;
    const DataType type = graph_[image.value].type;
    if (zero.source == kNoValue ? zero.number < lowest_of(type) || zero.number > highest_of(type)
                                : graph_[zero.source].type != type)
      return;
    Dims shape = image.shape;
    for (int axis = 1; axis + 1 < rank_; ++axis)
      shape[axis] = (node_.axes[axis] - 1) * conv->strides[axis - 1] +
                    (conv->weights.shape[axis] - 1) * conv->dilations[axis - 1] + 1;
    const ValueId padded = builder_.map(type, shape, [&](BodyBuilder& body, Dims at) {
      Ref is_inside = body.number(DataType::Bool, 1);
      for (int axis = 1; axis + 1 < rank_; ++axis) {
        const Dim place = at[axis] - conv->pads[axis - 1];
        is_inside = body.apply(Op::And, is_inside, body.index_less(-1, place));
        is_inside = body.apply(Op::And, is_inside, body.index_less(place, image.shape[axis]));
        at[axis] = max(min(place, image.shape[axis] - 1), 0);
      }
      const Ref code = body.load_flat(image.value, image.offset_at(at));
      return body.select(is_inside, code, zero.load(body, DataType::Int64));
    });
    conv->input = graph_.view_of(padded);
    std::ranges::fill(conv->pads, 0);
  }

  void multiply_codes(const CodedView& a, const CodedView& b, bool is_weights) {
    take_operand(a.codes, 0, a.scale);
    take_operand(b.codes, 1, b.scale);
    if (!is_integer(type_of(a))) return;
    pad_thin_image(a.zero);
    zeros_ = {a.zero, over_product(b.zero, 1)};
    if (const auto centered = is_weights ? without_zero_point(b) : std::nullopt) {
      *node_.views()[1] = *centered;
      zeros_[1] = {};
    }
    for (const int side : {0, 1}) {
      ValueId& codes = node_.views()[side]->value;
      const DataType type = graph_[codes].type;
      if (side == 0 ? type == DataType::UInt8 || target_.has_signed_input : type == DataType::Int8) continue;
      codes = with_other_sign(builder_, codes);
      shifts_[side] = shift_to_other_sign(type);
    }
    if (has_zero(0)) sums_[0] = sum_second_operand(builder_, node_);
    if (has_zero(1)) {
      sums_[1] = sum_first_operand(builder_, node_, [&](BodyBuilder& body, const Dims& at) {
        return zero_at(body, 0, at, DataType::Float32);
      });
    }
  }

  bool has_zero(int side) const { return !zeros_[side].is(-shifts_[side]); }

  Ref zero_at(BodyBuilder& body, int side, const Dims& position, DataType type) const {
    const Ref zero = zeros_[side].at(position).load(body);
    return body.convert(body.apply(Op::Add, zero, body.number(DataType::Float32, shifts_[side])), type);
  }

  // FP16 holds a code less its zero point exactly.
  void center(const CodedView& operand, int side) {
    const View& codes = operand.codes;
    Dims shape = codes.shape;
    for (int axis = 0; axis < rank_; ++axis) {
      if (codes.strides[axis] == 0 && !operand.zero.index.uses_variable(axis)) shape[axis] = 1;
    }
    const ValueId centered = builder_.map(DataType::Float16, shape, [&](BodyBuilder& body, const Dims& at) {
      const Ref code = body.load_flat(codes.value, codes.offset_at(at));
      const Ref zero = operand.zero.at(at).load(body);
      return dequantize(body, code, body.number(DataType::Float32, 1), zero);
    });
    View view{centered, codes.shape, dense_strides(shape)};
    for (int axis = 0; axis < rank_; ++axis) {
      if (shape[axis] != codes.shape[axis]) view.strides[axis] = 0;
    }
    take_operand(view, side, operand.scale);
  }

  // The first operand stays a float. Grouped and thin convolutions need their weights laid out in advance.
  bool keep_weights_narrow(const CodedView& b) {
    const auto matrix = by_column(b.codes);
    if (!matrix || product(matrix->shape).constant() < kLeastNarrowElements) return false;
    if (is_conv_ && (node_.as<Conv>()->groups > 1 || matrix->shape.back().constant() < 16)) return false;
    if (const auto centered = leaves_the_sum(b, 1) ? without_zero_point(b) : std::nullopt) {
      take_operand(*centered, 1, b.scale);
      return true;
    }
    if (is_conv_) return false;
    take_operand(in_blocks(b, *matrix), 1, {1});
    return true;
  }

  View in_blocks(const CodedView& b, const View& matrix) {
    const Parameter scale = by_column(b.scale, matrix.shape), zero = by_column(b.zero, matrix.shape);
    const std::int64_t columns = matrix.shape[0].constant(), length = matrix.shape[1].constant();
    std::int64_t block = std::gcd(block_of(scale, matrix.shape), block_of(zero, matrix.shape));
    if (block == 0) block = round_up(length, 32);
    const std::int64_t padded = round_up(length, block);
    Value weights = dense_copy(matrix);
    if (padded != length) {
      // The last code is repeated, so that the padding fits wherever the block does.
      std::vector<std::byte> codes(columns * padded);
      for (std::int64_t column = 0; column < columns; ++column) {
        const std::byte* row = weights.data->data() + column * length;
        std::fill_n(std::copy_n(row, length, &codes[column * padded]), padded - length, row[length - 1]);
      }
      weights.shape.back() = padded;
      weights.data = Bytes(std::move(codes));
    }
    const Dims blocks{columns, padded / block}, at = axis_variables(blocks), start{at[0], at[1] * block};
    BlockScales scales{block, constants_.elements(scale.at(start), blocks),
                       constants_.elements(zero.at(start), blocks)};
    if (recenter(weights, scales.zeros, block)) scales.zeros.clear();
    weights.blocks = std::make_shared<BlockScales>(std::move(scales));
    return as_operand(graph_.add_value(std::move(weights)));
  }

  void write_epilogue() {
    BodyBuilder body(graph_);
    const Dims position = axis_variables(node_.axes);
    body.append_with_stores(node_.body, position, [&](const Instr& instr, Ref) -> std::optional<Ref> {
      if (instr.op != Op::Result) return std::nullopt;
      Ref sum = body.result(graph_[node_.views()[0]->value].type);
      for (const int side : {0, 1}) {
        if (!has_zero(side)) continue;
        const Ref zero = zero_at(body, side, position, DataType::Int64);
        sum = body.apply(Op::Sub, sum, body.apply(Op::Mul, zero, sums_[side].load(body, DataType::Int64)));
      }
      if (!is_real_) return sum;
      const Ref first = scales_[0].load(body), scale = body.apply(Op::Mul, first, scales_[1].load(body));
      return body.apply(Op::Mul, body.convert(sum, DataType::Float32), scale);
    });
    node_.body = body.finish();
  }

  GraphBuilder& builder_;
  Graph& graph_;
  LazyConstants& constants_;
  const NarrowProducts& target_;
  Node& node_;
  const int rank_;
  const bool is_conv_, is_real_;
  bool is_changed_ = false;
  // By operand, over the product's axes. Each zero point, plus its shift, multiplies the sum beside it.
  std::array<Parameter, 2> scales_{Parameter{1}, Parameter{1}}, zeros_, sums_;
  std::array<int, 2> shifts_{};
};

}  // namespace

ValueId with_other_sign(GraphBuilder& builder, ValueId codes) {
  const DataType type = builder.type(codes);
  return builder.map(other_sign(type), builder.shape(codes), [&](BodyBuilder& body, const Dims& at) {
    const Ref code = body.convert(body.load(codes, at), DataType::Float32);
    const Ref moved = body.apply(Op::Add, code, body.number(DataType::Float32, shift_to_other_sign(type)));
    return body.convert(body.narrow(moved, other_sign(type)), DataType::Int64);
  });
}

void narrow_product(GraphBuilder& builder, LazyConstants& constants, const NarrowProducts& target, Node& node,
                    const std::optional<CodedView>& a, const std::optional<CodedView>& b) {
  ProductNarrower(builder, constants, target, node).run(a, b);
}

}  // namespace tare::passes
