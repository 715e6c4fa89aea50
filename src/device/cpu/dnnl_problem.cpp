#include "device/cpu/dnnl_problem.h"

#include <algorithm>

#include "base/error.h"

namespace tare::device::cpu {
namespace {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

using Type = dnnl::memory::data_type;

Layout floats(const Dims& dims, Tag tag) { return {dims, Type::f32, tag}; }

Dims values_of(const flatbuffers::Vector<std::uint32_t>& list, std::span<const std::int64_t> exprs) {
  Dims values;
  for (const std::uint32_t expr : list) values.push_back(exprs[expr]);
  return values;
}

// An empty product never runs, but it may be empty at the sizes for which its weights are packed, and oneDNN
// then divides by zero.
std::int64_t at_least_one(std::int64_t size) { return std::max<std::int64_t>(size, 1); }

// oneDNN lists the channels second, wherever they lie in memory.
Dims channels_second(Dims shape) {
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

dnnl::post_ops post_ops_for(format::CpuActivation activation) {
  dnnl::post_ops ops;
  if (activation == format::CpuActivation::None) return ops;
  const auto algorithm = activation == format::CpuActivation::Gelu ? dnnl::algorithm::eltwise_gelu_erf
                                                                   : dnnl::algorithm::eltwise_gelu_tanh;
#if DNNL_VERSION_MAJOR < 3
  ops.append_eltwise(/*scale=*/1, algorithm, 0, 0);
#else
  ops.append_eltwise(algorithm, 0, 0);
#endif
  return ops;
}

template <class Primitive, class... Arguments>
dnnl::primitive_desc describe_kernel([[maybe_unused]] std::vector<std::shared_ptr<void>>& kept,
                                     const dnnl::engine& engine, const dnnl::primitive_attr& attributes,
                                     const Arguments&... arguments) {
  constexpr bool kAllowEmpty = true;
#if DNNL_VERSION_MAJOR < 3
  const auto operation = std::make_shared<typename Primitive::desc>(arguments...);
  kept.push_back(operation);
  return typename Primitive::primitive_desc(*operation, attributes, engine, kAllowEmpty);
#else
  return typename Primitive::primitive_desc(engine, arguments..., attributes, kAllowEmpty);
#endif
}

}  // namespace

DnnlProblem::DnnlProblem(const format::CpuProduct& product, std::span<const std::int64_t> exprs, bool as_conv)
    : input_type_(product.is_integer() ? Type::u8 : Type::f32),
      weights_type_(product.is_integer() ? Type::s8 : Type::f32) {
  if (const format::CpuMatmul* matmul = product.geometry_as_CpuMatmul()) {
    as_conv ? describe_as_conv(*matmul, exprs) : describe(*matmul, exprs);
  } else {
    describe(*product.geometry_as_CpuConv(), exprs);
  }
  if (product.bias() == nullptr) bias_ = Layout();
  attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes_.set_post_ops(post_ops_for(product.activation()));
}

void DnnlProblem::describe(const format::CpuMatmul& matmul, std::span<const std::int64_t> exprs) {
  const std::int64_t batch = at_least_one(exprs[matmul.batch()]), m = at_least_one(exprs[matmul.m()]),
                     n = exprs[matmul.n()], k = exprs[matmul.k()];
  // oneDNN packs only weights that have no batch axis.
  const auto matrices = [batch](Type type, std::int64_t count, std::int64_t rows, std::int64_t columns,
                                bool any = false) {
    return batch == 1 ? Layout({rows, columns}, type, any ? Tag::any : Tag::ab)
                      : Layout({count, rows, columns}, type, Tag::abc);
  };
  input_ = matrices(input_type_, matmul.shared_input() ? 1 : batch, m, k);
  weights_ = matrices(weights_type_, batch, k, n);
  any_weights_ = matrices(weights_type_, batch, k, n, /*any=*/true);
  if (matmul.transposed_weights()) {
    any_weights_ = weights_ = batch == 1 ? floats({k, n}, Tag::ba) : floats({batch, k, n}, Tag::acb);
  }
  bias_ = matrices(Type::f32, 1, 1, n);
  output_ = matrices(Type::f32, batch, m, n);
}

void DnnlProblem::describe_as_conv(const format::CpuMatmul& matmul, std::span<const std::int64_t> exprs) {
  const std::int64_t m = at_least_one(exprs[matmul.m()]), n = exprs[matmul.n()], k = exprs[matmul.k()];
  strides_ = {1};
  gaps_ = pads_before_ = pads_after_ = {0};
  input_ = Layout({1, k, m}, input_type_, Tag::nwc);
  weights_ = Layout({n, k, 1}, weights_type_, Tag::wio);
  any_weights_ = Layout({n, k, 1}, weights_type_, Tag::any);
  bias_ = floats({n}, Tag::a);
  output_ = floats({1, n, m}, Tag::nwc);
}

void DnnlProblem::describe(const format::CpuConv& conv, std::span<const std::int64_t> exprs) {
  Dims input = channels_second(values_of(*conv.input_shape(), exprs));
  Dims output = channels_second(values_of(*conv.output_shape(), exprs));
  input[0] = at_least_one(input[0]);
  output[0] = at_least_one(output[0]);
  Dims weights = channels_second(values_of(*conv.weights_shape(), exprs));
  strides_ = values_of(*conv.strides(), exprs);
  gaps_ = values_of(*conv.dilations(), exprs);
  pads_before_ = values_of(*conv.pads(), exprs);
  for (std::size_t axis = 0; axis < strides_.size(); ++axis) {
    const std::int64_t reach =
        (output[axis + 2] - 1) * strides_[axis] + (weights[axis + 2] - 1) * gaps_[axis] + 1;
    pads_after_.push_back(std::max<std::int64_t>(reach - pads_before_[axis] - input[axis + 2], 0));
    --gaps_[axis];
  }

  const std::size_t spatial = strides_.size() - 1;
  const Tag channels_last = std::array{Tag::nwc, Tag::nhwc, Tag::ndhwc}[spatial];
  Tag weights_tag = channels_last;
  if (const std::int64_t groups = exprs[conv.groups()]; groups > 1) {
    weights.front() /= groups;
    weights.insert(weights.begin(), groups);
    weights_tag = std::array{Tag::gowi, Tag::gohwi, Tag::godhwi}[spatial];
  }
  input_ = Layout(input, input_type_, channels_last);
  weights_ = Layout(weights, weights_type_, weights_tag);
  any_weights_ = Layout(weights, weights_type_, Tag::any);
  bias_ = floats({output[1]}, Tag::a);
  output_ = floats(output, channels_last);
}

DnnlProblem DnnlProblem::adding_to_output() const {
  DnnlProblem adding = *this;
  dnnl::post_ops ops;
  ops.append_sum();
  adding.attributes_ = {};
  adding.attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  adding.attributes_.set_post_ops(ops);
  return adding;
}

dnnl::primitive_desc DnnlProblem::kernel_for(const Layout& weights, const dnnl::engine& engine) const {
  if (strides_.empty())
    return describe_kernel<dnnl::matmul>(operations_, engine, attributes_, input_, weights, bias_, output_);
  return describe_kernel<dnnl::convolution_forward>(
      operations_, engine, attributes_, dnnl::prop_kind::forward_inference,
      dnnl::algorithm::convolution_direct, input_, weights, bias_, output_, strides_, gaps_, pads_before_,
      pads_after_);
}

dnnl::primitive_desc DnnlProblem::best_kernel(const dnnl::engine& engine) const {
  dnnl::primitive_desc kernel = kernel_for(any_weights_, engine);
  if (!kernel) fail(ErrorCode::Unsupported, "oneDNN has no kernel for a product of this size");
  return kernel;
}

}  // namespace tare::device::cpu
