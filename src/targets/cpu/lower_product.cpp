#include "targets/cpu/lower_product.h"

#include <algorithm>

#include "format/validate_cpu.h"
#include "ir/core/body_builder.h"
#include "ir/core/indexing.h"
#include "ir/core/matrices.h"
#include "ir/core/quantization.h"
#include "ir/eval/repack.h"
#include "targets/cpu/epilogue.h"

namespace tare::targets::cpu {
namespace {

constexpr std::int64_t kFloatBytes = 4, kMostDirectPadding = 3;

bool is_dense(const ir::View& view) {
  return view.offset_at(ir::axis_variables(view.shape)) == view.offset + ir::dense_offset(view.shape);
}

bool is_fixed_constant(const ir::Graph& graph, const ir::View& view) {
  return graph[view.value].data && view.offset.is_constant() &&
         std::ranges::all_of(view.shape, &Dim::is_constant) &&
         std::ranges::all_of(view.strides, &Dim::is_constant);
}

// The one matrix that every item of the batch sees, if it is so.
std::optional<ir::View> shared_matrix(const ir::View& view) {
  const std::size_t batch_rank = view.shape.size() - 2;
  for (std::size_t axis = 0; axis < batch_rank; ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != 0) return std::nullopt;
  }
  return ir::View{view.value, Dims(view.shape.end() - 2, view.shape.end()),
                  Dims(view.strides.end() - 2, view.strides.end()), view.offset};
}

// Room for the blocked layouts that oneDNN chooses on any processor: vectors of up to 16 channels, and up to
// four vectors of outputs. The device copes with a layout that needs more, at some cost.
std::int64_t packed_bytes(std::int64_t groups, std::int64_t outputs, std::int64_t inputs, std::int64_t window,
                          std::int64_t element_bytes) {
  constexpr std::int64_t kVector = 16, kImageChannels = 3;
  if (groups > 1 && outputs == 1 && inputs == 1) return round_up(groups, kVector) * window * element_bytes;
  std::int64_t padded_outputs = 0;
  for (std::int64_t block = kVector; block <= std::min(4 * kVector, round_up(outputs, kVector));
       block += kVector) {
    padded_outputs = std::max(padded_outputs, round_up(outputs, block));
  }
  const std::int64_t padded_inputs =
      groups == 1 && inputs <= kImageChannels && element_bytes > 1
          ? inputs
          : round_up(inputs, window == 1 ? kVector * kFloatBytes / element_bytes : kVector);
  return checked_mul(groups * padded_outputs * element_bytes, padded_inputs * window);
}

// A product's operands and sizes, as the file states them.
struct Problem {
  ir::View input, weights;
  format::CpuGeometryUnion geometry;
  std::int64_t groups = 1;
  std::int64_t packed_bytes = 0;  // 0 for weights that the device reads as they are
  bool is_strided = false;        // the geometry says how the weights lie
  bool fixed_layout = true;       // whether one layout of the weights serves every run
  Dim patch_bytes = 0;            // for each thread, if oneDNN may have to unfold the input
};

Problem matmul_problem(const ir::Node& node, const ir::Matmul& matmul, Lowering& lowering) {
  Problem problem{.input = matmul.a, .weights = matmul.b};
  ir::View& weights = problem.weights;
  const ir::Value& stored = lowering.graph()[weights.value];
  format::CpuMatmulT sizes;
  const Dim &k = matmul.a.shape.back(), &n = node.axes.back();
  Dim m = node.axes[node.axes.size() - 2];
  Dims batch(node.axes.begin(), node.axes.end() - 2);
  if (const auto input = shared_matrix(matmul.a); input && !shared_matrix(weights)) {
    problem.input = *input;
    sizes.shared_input = true;
  } else {
    // Items that share their weights, as a group of heads shares its keys, are more rows of one product.
    for (auto axis = std::ssize(batch) - 1; axis >= 0 && (batch[axis] == 1 || weights.strides[axis] == 0);
         --axis) {
      m *= batch[axis];
      for (Dims* dims : {&batch, &weights.shape, &weights.strides}) dims->erase(dims->begin() + axis);
    }
  }
  if (batch.empty() && !stored.is_tied && k.is_constant() && n.is_constant()) {
    problem.packed_bytes =
        packed_bytes(1, n.constant(), k.constant(), 1, size_of(lowering.graph()[matmul.a.value].type));
  }

  ProgramWriter& program = lowering.program();
  // With few rows, a copy of the weights would take longer than the product.
  if (stored.type == DataType::Float32 &&
      (problem.packed_bytes == 0 || !is_fixed_constant(lowering.graph(), weights))) {
    const bool is_by_column = ir::transposed(weights).strides.back() == 1;
    problem.is_strided = m.highest() <= format::kFewCpuRows && (is_by_column || weights.strides.back() == 1);
    sizes.transposed_weights = is_by_column && (problem.is_strided || stored.is_tied);
    if (sizes.transposed_weights) weights = ir::transposed(weights);
    if (problem.is_strided) {
      sizes.batch_shape = program.exprs(batch);
      sizes.weights_strides = program.exprs(Dims(weights.strides.begin(), weights.strides.end() - 1));
    }
  }
  sizes.batch = program.expr(product(batch));
  sizes.m = program.expr(m);
  sizes.n = program.expr(n);
  sizes.k = program.expr(k);
  problem.geometry.Set(sizes);
  return problem;
}

// For a strided 1x1 convolution, oneDNN may copy the positions that it reads once for each thread. Reading
// them through a view makes one copy, whatever the threads.
ir::Conv without_skipped_positions(ir::Conv conv, const Dims& axes) {
  for (std::size_t axis = 0; axis < conv.strides.size(); ++axis) {
    const Dim beyond = (axes[axis + 1] - 1) * conv.strides[axis] - conv.input.shape[axis + 1];
    if (conv.weights.shape[axis + 1] != 1 || conv.pads[axis] != 0 || beyond.highest() >= 0) continue;
    conv.input.shape[axis + 1] = axes[axis + 1];
    conv.input.strides[axis + 1] *= std::exchange(conv.strides[axis], 1);
  }
  return conv;
}

// oneDNN's kernels work along the width, which is 1 where TensorFlow wrote a convolution over time. The same
// memory is also one long row.
void turn_column_into_row(ir::Conv& conv, Dims& axes) {
  if (conv.strides.size() != 2 || axes[2] != 1 || conv.input.shape[2] != 1 || conv.weights.shape[2] != 1 ||
      conv.pads[1] != 0 || conv.pads[0].highest() > kMostDirectPadding)
    return;
  for (Dims* sizes :
       {&axes, &conv.input.shape, &conv.input.strides, &conv.weights.shape, &conv.weights.strides})
    std::swap((*sizes)[1], (*sizes)[2]);
  std::ranges::reverse(conv.strides);
  std::ranges::reverse(conv.dilations);
  std::ranges::reverse(conv.pads);
}

// oneDNN's direct kernels need groups of whole vectors, and little padding. Otherwise each thread copies one
// group of an image, and unfolds it into patches.
Dim patch_bytes(const ir::Graph& graph, const ir::Conv& conv, const Dims& axes) {
  constexpr std::int64_t kVector = 8;
  const Dims& weights = conv.weights.shape;
  const std::int64_t inputs = weights.back().highest(), outputs = weights.front().highest() / conv.groups;
  const bool is_by_channel = conv.groups > 1 && inputs == 1 && outputs == 1;
  const bool is_depthwise = is_by_channel && conv.strides.size() == 2;
  // The device has a kernel of its own for these.
  if (is_by_channel && !is_depthwise && is_fixed_constant(graph, conv.weights)) return 0;
  const bool has_odd_groups =
      conv.groups > 1 && !is_depthwise && (inputs % kVector != 0 || outputs % kVector != 0);
  if (!has_odd_groups && conv.pads.back().highest() <= kMostDirectPadding) return 0;
  const auto positions = [&](const Dims& shape) {
    return product(std::span(shape).subspan(1, conv.strides.size()));
  };
  return (positions(conv.input.shape) + positions(axes) * positions(weights)) * inputs * kFloatBytes;
}

// oneDNN's kernels take up to 8 KiB a thread. Where a team needs more than this, the device uses part of it.
// So a limit may cut it down to one thread's share.
Dim scratch_bytes(const ir::Node& node, const Problem& problem, const Dim& for_copies, std::uint64_t limit) {
  constexpr std::int64_t kThreadBytes = 8 << 10, kThreadFlops = 1 << 20, kUnfoldingThreads = 4;
  const std::int64_t threads = std::clamp<std::int64_t>(ir::count_flops(node) / kThreadFlops, 8, 64);
  Dim wanted = (threads + 1) * kThreadBytes + problem.patch_bytes * kUnfoldingThreads + for_copies;
  if (std::cmp_less_equal(wanted.highest(), limit)) return wanted;
  const Dim least = 2 * kThreadBytes + problem.patch_bytes + for_copies;
  return min(wanted, std::max(least.highest(), static_cast<std::int64_t>(limit)));
}

Problem conv_problem(const ir::Node& node, Lowering& lowering) {
  Dims axes = node.axes;
  ir::Conv conv = without_skipped_positions(*node.as<ir::Conv>(), axes);
  turn_column_into_row(conv, axes);
  Problem problem{.input = conv.input,
                  .weights = conv.weights,
                  .groups = conv.groups,
                  .patch_bytes = patch_bytes(lowering.graph(), conv, axes)};
  const Dims& shape = conv.weights.shape;
  if (std::ranges::all_of(shape, &Dim::is_constant)) {
    const Dim window = product(std::span(shape).subspan(1, conv.strides.size()));
    problem.packed_bytes =
        packed_bytes(conv.groups, shape.front().constant() / conv.groups, shape.back().constant(),
                     window.constant(), size_of(lowering.graph()[conv.input.value].type));
  }
  problem.fixed_layout =
      is_fixed_constant(lowering.graph(), conv.weights) && product(node.axes).is_constant();

  ProgramWriter& program = lowering.program();
  format::CpuConvT sizes;
  sizes.input_shape = program.exprs(conv.input.shape);
  sizes.weights_shape = program.exprs(shape);
  sizes.output_shape = program.exprs(axes);
  sizes.strides = program.exprs(Dims(conv.strides.begin(), conv.strides.end()));
  sizes.dilations = program.exprs(Dims(conv.dilations.begin(), conv.dilations.end()));
  sizes.pads = program.exprs(conv.pads);
  sizes.groups = program.expr(conv.groups);
  problem.geometry.Set(std::move(sizes));
  return problem;
}

Slice make_dense(const ir::View& view, const ir::Node& owner, Lowering& lowering) {
  const DataType type = library_type(lowering.graph()[view.value].type);
  if (is_dense(view) && lowering.graph()[view.value].type == type) return {view.value, view.offset};
  const ir::ValueId dense =
      lowering.add_temporary(lowering.graph()[view.value].name + " (dense)", view.shape, type);
  ir::BodyBuilder body(lowering.graph());
  body.store(dense, ir::dense_offset(view.shape),
             body.load_flat(view.value, view.offset_at(ir::axis_variables(view.shape))));
  const ir::Node copy{
      .primitive = ir::Map{}, .axes = view.shape, .body = body.finish(), .origins = owner.origins};
  lowering.add_loop(copy, "copy", copy);
  return {dense, 0};
}

// Unfolding takes memory for every tap of every position, and for each thread. Where wide padding alone calls
// for that, and the input is as long as a waveform, a padded copy is far smaller.
bool is_better_padded(const ir::Graph& graph, const ir::Node& node) {
  constexpr std::int64_t kMostPatchBytes = 64 << 20;
  const auto* conv = node.as<ir::Conv>();
  return conv != nullptr && conv->groups == 1 && conv->strides.size() == 1 &&
         patch_bytes(graph, *conv, node.axes).highest() > kMostPatchBytes;
}

ir::Node with_padded_input(ir::Node node, Lowering& lowering) {
  ir::Conv& conv = *node.as<ir::Conv>();
  Dims shape = conv.input.shape;
  const Dim length = std::exchange(
      shape[1], (node.axes[1] - 1) * conv.strides[0] + (conv.weights.shape[1] - 1) * conv.dilations[0] + 1);
  const ir::ValueId padded = lowering.add_temporary(lowering.graph()[conv.input.value].name + " (padded)",
                                                    shape, lowering.graph()[conv.input.value].type);
  Dims position = ir::axis_variables(shape);
  const Dim place = position[1] - conv.pads[0];
  position[1] = max(min(place, length - 1), 0);
  ir::BodyBuilder body(lowering.graph());
  const ir::Ref element = body.load_flat(conv.input.value, conv.input.offset_at(position));
  const ir::Ref is_past_start = body.index_less(-1, place);
  const ir::Ref is_inside = body.apply(ir::Op::And, is_past_start, body.index_less(place, length));
  body.store(padded, ir::dense_offset(shape),
             body.select(is_inside, element, body.number(body.type_of(element), 0)));
  lowering.add_loop(node, "pad", {.primitive = ir::Map{}, .axes = shape, .body = body.finish()});
  conv.input = lowering.graph().view_of(padded);
  conv.pads[0] = 0;
  return node;
}

// The product goes straight into the node's result if it has the same layout, and the tail then works in
// place.
ir::ValueId place_for_product(const ir::Node& node, Lowering& lowering) {
  const ir::Store& store = node.body.stores.front();
  const ir::Value& target = lowering.graph()[store.target];
  if (node.body.stores.size() == 1 && target.type == DataType::Float32 &&
      store.offset == ir::dense_offset(node.axes)) {
    return store.target;
  }
  return lowering.add_temporary(target.name + " (product)", node.axes);
}

std::unique_ptr<format::CpuOperandT> make_operand(std::uint32_t buffer, const Dim& offset,
                                                  Lowering& lowering) {
  auto operand = std::make_unique<format::CpuOperandT>();
  operand->buffer = buffer;
  operand->offset = lowering.program().expr(offset);
  return operand;
}

std::unique_ptr<format::CpuOperandT> make_operand(const Slice& slice, Lowering& lowering) {
  return make_operand(lowering.buffer(slice.value), slice.offset, lowering);
}

// The largest magnitude of a weight, and the largest sum of those in one column.
std::pair<int, std::int64_t> measure_weights(const ir::Graph& graph, const ir::Node& node) {
  const auto* matmul = node.as<ir::Matmul>();
  const ir::View& weights = *node.views()[1];
  const auto columns = matmul != nullptr ? ir::weight_matrix(graph, *matmul) : weights;
  if (!columns || !is_fixed_constant(graph, weights)) {
    const Dim depth =
        matmul != nullptr ? matmul->a.shape.back() : product(std::span(weights.shape).subspan(1));
    return {128, 128 * depth.highest()};
  }
  const Bytes codes = ir::repack(graph, *columns, DataType::Int8);
  const std::size_t depth = codes.size() / columns->shape[0].constant();
  std::pair<int, std::int64_t> largest;
  for (std::size_t first = 0; first < codes.size(); first += depth) {
    std::int64_t sum = 0;
    for (const std::byte code : codes.span().subspan(first, depth)) {
      const int size = std::abs(static_cast<std::int8_t>(code));
      largest.first = std::max(largest.first, size);
      sum += size;
    }
    largest.second = std::max(largest.second, sum);
  }
  return largest;
}

// oneDNN gives an integer product's sums as floats, which must be exact unless floats are all that is wanted.
bool floats_hold_sums(const ir::Graph& graph, const ir::Node& node) {
  const auto is_integer_sum = [](const ir::Instr& instr) {
    return instr.op == ir::Op::Result && instr.type == DataType::Int64;
  };
  return std::ranges::none_of(ir::with_float_accesses(graph, node.body).code, is_integer_sum) ||
         255 * measure_weights(graph, node).second <= 1 << 24;
}

std::string kernel_name(const ir::Node& node, const EpilogueHead& head) {
  std::string name = node.as<ir::Conv>() != nullptr ? "conv" : "matmul";
  if (head.bias) name += " + bias";
  if (head.activation != format::CpuActivation::None) name += " + gelu";
  return name;
}

}  // namespace

bool is_library_product(const ir::Graph& graph, const ir::Node& node) {
  const ir::View& input = *node.views().front();
  const bool is_integer =
      graph[input.value].type == DataType::UInt8 && graph[node.views()[1]->value].type == DataType::Int8;
  if (product(input.shape) == 0 ||
      (is_integer ? !floats_hold_sums(graph, node) : graph[input.value].type != DataType::Float32))
    return false;
  const auto* conv = node.as<ir::Conv>();
  if (conv == nullptr) return true;
  if (conv->strides.empty() || conv->strides.size() > format::kMaxCpuSpatialAxes) return false;
  // For one waveform, oneDNN may have only its reference kernel, and the device's own takes only constants.
  if (conv->strides.size() == 1 && conv->weights.shape.front() == 1 &&
      !is_fixed_constant(graph, conv->weights))
    return false;
  for (std::size_t axis = 0; axis < conv->strides.size(); ++axis) {
    // oneDNN pads, but does not crop: one more output position must not fit.
    const Dim next_end = node.axes[axis + 1] * conv->strides[axis] - conv->pads[axis] +
                         (conv->weights.shape[axis + 1] - 1) * conv->dilations[axis];
    if (conv->pads[axis].lowest() < 0 || next_end.typical() < input.shape[axis + 1].typical()) return false;
  }
  return true;
}

void lower_product(const ir::Node& node, Lowering& lowering) {
  if (is_better_padded(lowering.graph(), node))
    return lower_product(with_padded_input(node, lowering), lowering);
  Problem problem = node.as<ir::Conv>() != nullptr ? conv_problem(node, lowering)
                                                   : matmul_problem(node, *node.as<ir::Matmul>(), lowering);
  const EpilogueHead head = find_head(lowering.graph(), node);
  format::CpuProductT work;
  work.is_integer = lowering.graph()[problem.input.value].type == DataType::UInt8;
  work.has_7_bit_weights = work.is_integer && measure_weights(lowering.graph(), node).first <= 64;
  work.geometry = std::move(problem.geometry);
  work.activation = head.activation;
  work.packs_weights = problem.packed_bytes != 0 && is_fixed_constant(lowering.graph(), problem.weights);

  // The copies are steps of their own, so they come before this step asks for any buffer.
  const Slice input = make_dense(problem.input, node, lowering);
  if (work.packs_weights) {
    const PackedWeights& packed =
        lowering.packed_weights(problem.weights, problem.groups, problem.packed_bytes, node);
    work.weights = make_operand(packed.buffer, 0, lowering);
    // The first convolution to use them chooses their layout.
    const bool may_differ = packed.first_axes != node.axes || lowering.program().follows_a_profile;
    if (node.as<ir::Conv>() != nullptr && may_differ) problem.fixed_layout = false;
  } else if (problem.is_strided) {
    work.weights = make_operand({problem.weights.value, problem.weights.offset}, lowering);
  } else {
    work.weights = make_operand(make_dense(problem.weights, node, lowering), lowering);
  }
  const ir::ValueId output = place_for_product(node, lowering);
  work.input = make_operand(input, lowering);
  work.output = make_operand({output, 0}, lowering);
  if (head.bias) work.bias = make_operand(*head.bias, lowering);
  // Packed weights reach another layout by way of a dense copy.
  const std::int64_t copies = problem.fixed_layout ? 0 : work.packs_weights ? 2 : 1;
  const Dim input_copy = work.is_integer ? product(problem.input.shape) + 2 * format::kBufferAlignment : 0;
  work.scratch = lowering.program().add_scratch(
      "scratch", scratch_bytes(node, problem, copies * problem.packed_bytes + input_copy,
                               lowering.program().scratch_limit));
  const char* types = work.is_integer ? "uint8 x int8 -> float32" : "float32 x float32 -> float32";
  lowering.add_step(node, kernel_name(node, head), std::move(work), types);

  const ir::Store& store = node.body.stores.front();
  if (output != store.target || store.value != head.last) {
    lowering.add_loop(node, "epilogue", epilogue_tail(lowering.graph(), node, head, output));
  }
}

}  // namespace tare::targets::cpu
