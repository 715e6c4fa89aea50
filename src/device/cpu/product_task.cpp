#include "device/cpu/product_task.h"

#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "device/cpu/choose_kernel.h"
#include "device/cpu/few_rows.h"
#include "device/cpu/team_size.h"
#include "format/exprs.h"
#include "format/fields.h"
#include "format/validate.h"

namespace tare::device::cpu {
namespace {

using Layout = dnnl::memory::desc;

// A oneDNN primitive with its arguments. The C call takes them as an array; the C++ one would build a map.
class Invocation {
 public:
  explicit Invocation(const dnnl::primitive_desc_base& kernel) : primitive_(kernel.get()) {}

  void add_argument(int role, const dnnl::memory& memory) {
    memories_.push_back(memory);
    arguments_.push_back({role, memory.get()});
  }

  void run(dnnl::stream& stream) const {
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream.get(),
                                                   static_cast<int>(arguments_.size()), arguments_.data()),
                            "could not run a primitive");
    stream.wait();
  }

 private:
  dnnl::primitive primitive_;
  std::vector<dnnl::memory> memories_;  // keeps the arguments alive
  std::vector<dnnl_exec_arg_t> arguments_;
};

Invocation make_reorder(const dnnl::memory& from, const dnnl::memory& to) {
  Invocation reorder(dnnl::reorder::primitive_desc{from, to});
  reorder.add_argument(DNNL_ARG_FROM, from);
  reorder.add_argument(DNNL_ARG_TO, to);
  return reorder;
}

bool name_has(const dnnl::primitive_desc& kernel, std::string_view part) {
  return std::string_view(kernel.impl_info_str()).find(part) != std::string_view::npos;
}

// Without its "brg" kernels, oneDNN's matmul packs the weights anew in each call, and can take twice as long
// as a 1x1 convolution, which keeps them packed.
bool runs_better_as_conv(const format::CpuProduct& product, std::span<const std::int64_t> exprs,
                         const dnnl::engine& engine) {
  const format::CpuMatmul* matmul = product.geometry_as_CpuMatmul();
  if (matmul == nullptr || exprs[matmul->batch()] != 1) return false;
  const auto best = [&](bool as_conv) { return DnnlProblem(product, exprs, as_conv).best_kernel(engine); };
  return !name_has(best(false), "brg") && name_has(best(true), "1x1");
}

// What oneDNN may use. An integer product keeps the rest for a copy of its input.
std::int64_t scratch_room(const format::CpuProduct& product, const DnnlProblem& problem,
                          const format::Profile& profile, std::span<const std::int64_t> exprs) {
  const auto bytes =
      static_cast<std::int64_t>(format::bytes_of(*profile.buffers()->Get(product.scratch()), exprs));
  if (!product.is_integer()) return bytes;
  const std::int64_t room = bytes - room_for(problem.input());
  format::require(room >= 0, "a product's scratch buffer is too small");
  return room - room % format::kBufferAlignment;
}

// Without VNNI, oneDNN adds each two products in 16 bits, and saturates. So the input's top bit is multiplied
// apart from the other seven, which keeps each such sum within 128 * 128 * 2.
bool may_saturate(const format::CpuProduct& product, const dnnl::primitive_desc& kernel) {
  return product.is_integer() && !product.has_7_bit_weights() && !name_has(kernel, "vnni") &&
         !name_has(kernel, "amx");
}

// Some bits of an integer product's input, which are copied to its scratch buffer.
struct MaskedInput {
  std::byte mask;
  std::int64_t place = 0;
};

class ProductTask final : public Task {
 public:
  ProductTask(const format::CpuProduct& product, std::span<const std::int64_t> exprs,
              const DnnlKernel& chosen, const Layout& stored, const dnnl::engine& engine,
              const std::optional<MaskedInput>& masked)
      : masked_(masked), threads_(chosen.threads), stream_(engine), product_(chosen.description) {
    const dnnl::primitive_desc& kernel = chosen.description;
    const auto bind = [&](const Layout& layout, std::uint32_t buffer, std::int64_t offset) {
      bindings_.push_back({dnnl::memory(layout, engine, DNNL_MEMORY_NONE), buffer, offset});
      return bindings_.back().memory;
    };
    const auto bind_operand = [&](const Layout& layout, const format::CpuOperand& operand) {
      const bool is_bytes = product.is_integer() && &operand != product.output();
      return bind(layout, operand.buffer(), exprs[operand.offset()] * (is_bytes ? 1 : 4));
    };
    std::int64_t scratch_used = 0;
    const auto bind_scratch = [&](const Layout& layout) {
      return bind(layout, product.scratch(), std::exchange(scratch_used, scratch_used + room_for(layout)));
    };

    const dnnl::memory input = bind_operand(kernel.src_desc(), *product.input());
    product_.add_argument(DNNL_ARG_SRC,
                          masked ? bind(kernel.src_desc(), product.scratch(), masked->place) : input);
    product_.add_argument(DNNL_ARG_DST, bind_operand(kernel.dst_desc(), *product.output()));
    if (product.bias() != nullptr) {
      product_.add_argument(DNNL_ARG_BIAS, bind_operand(kernel.weights_desc(1), *product.bias()));
    }
    dnnl::memory weights = bind_operand(stored, *product.weights());
    for (const Layout& next : chosen.rearrangements) {
      const dnnl::memory rearranged = bind_scratch(next);
      reorders_.push_back(make_reorder(std::exchange(weights, rearranged), rearranged));
    }
    product_.add_argument(DNNL_ARG_WEIGHTS, weights);
    if (kernel.scratchpad_desc().get_size() != 0) {
      product_.add_argument(DNNL_ARG_SCRATCHPAD, bind_scratch(kernel.scratchpad_desc()));
    }
  }

  void run(std::span<std::byte* const> buffers) override {
    const TeamSize team(threads_);
    for (const auto& [memory, buffer, offset] : bindings_) {
      std::byte* const address = buffers[buffer] + offset;
      if (memory.get_data_handle() != address) memory.set_data_handle(address);
    }
    if (masked_) copy_masked(bindings_[0].memory, bindings_[1].memory, masked_->mask);
    for (const Invocation& reorder : reorders_) reorder.run(stream_);
    product_.run(stream_);
  }

 private:
  struct Binding {
    dnnl::memory memory;
    std::uint32_t buffer;
    std::int64_t offset;  // in bytes
  };

  static void copy_masked(const dnnl::memory& from, const dnnl::memory& to, std::byte mask) {
    const auto* codes = static_cast<const std::byte*>(from.get_data_handle());
    auto* copy = static_cast<std::byte*>(to.get_data_handle());
    const std::size_t count = from.get_desc().get_size();
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) copy[i] = codes[i] & mask;
  }

  std::optional<MaskedInput> masked_;
  int threads_;
  dnnl::stream stream_;
  std::vector<Invocation> reorders_;
  Invocation product_;
  std::vector<Binding> bindings_;
};

// Keeps a product's task while no size that it reads changes.
class LastingTask final : public Task {
 public:
  LastingTask(std::unique_ptr<Task> task, const format::CpuProduct& product, const format::Profile& profile,
              std::span<const std::int64_t> exprs)
      : task_(std::move(task)) {
    const auto note = [&](const auto& list) {
      for (const std::uint32_t expr : list) sizes_.emplace_back(expr, exprs[expr]);
    };
    if (const format::CpuMatmul* matmul = product.geometry_as_CpuMatmul()) {
      note(std::array{matmul->batch(), matmul->m(), matmul->n(), matmul->k()});
      for (const auto* list : {matmul->batch_shape(), matmul->weights_strides()}) note(format::items(list));
    } else {
      const format::CpuConv& conv = *product.geometry_as_CpuConv();
      note(std::array{conv.groups()});
      for (const auto* list : {conv.input_shape(), conv.weights_shape(), conv.output_shape(), conv.strides(),
                               conv.dilations(), conv.pads()})
        note(*list);
    }
    for (const auto* operand : {product.input(), product.weights(), product.output(), product.bias()}) {
      if (operand != nullptr) note(std::array{operand->offset()});
    }
    if (const int size = profile.buffers()->Get(product.scratch())->size(); size >= 0)
      sizes_.emplace_back(size, exprs[size]);
  }

  void run(std::span<std::byte* const> buffers) override { task_->run(buffers); }

  bool adapt(std::span<const std::int64_t> exprs) override {
    return std::ranges::all_of(sizes_, [&](const auto& size) { return exprs[size.first] == size.second; });
  }

 private:
  std::unique_ptr<Task> task_;
  std::vector<std::pair<std::uint32_t, std::int64_t>> sizes_;  // each expr, and its value
};

struct TwoTasks final : Task {
  void run(std::span<std::byte* const> buffers) override {
    for (const auto& task : tasks) task->run(buffers);
  }

  std::array<std::unique_ptr<Task>, 2> tasks;
};

}  // namespace

void Products::pack_weights(const format::CpuProduct& product, const format::Profile& profile,
                            std::span<const std::int64_t> exprs, std::byte* weights) {
  const format::Buffer& buffer = *profile.buffers()->Get(product.weights()->buffer());
  if (!product.packs_weights() || packings_.contains(buffer.place())) return;
  pack(packings_[buffer.place()] = choose_packing(product, profile, exprs, buffer.bytes()),
       weights + buffer.place());
}

Products::Packing Products::choose_packing(const format::CpuProduct& product, const format::Profile& profile,
                                           std::span<const std::int64_t> exprs, std::uint64_t bytes) const {
  const auto fits = [&](const auto& own) { return own && std::cmp_less_equal(own->bytes(), bytes); };
  const auto panels = WeightPanels::of(product, exprs);
  if (fits(panels) && panels->beat_onednn(product)) return {.panels = panels};
  const bool as_conv = runs_better_as_conv(product, exprs, engine_);
  const DnnlProblem problem(product, exprs, as_conv);
  const Layout& dense = problem.dense_weights();
  format::require(dense.get_size() <= bytes, "a product's weights are larger than their buffer");
  const std::int64_t room = scratch_room(product, problem, profile, exprs);
  Layout packed = choose_layout(problem, room, engine_);
  if (packed.get_size() > bytes) packed = dense;
  if (const format::CpuConv* conv = product.geometry_as_CpuConv()) {
    const dnnl::primitive_desc kernel = choose_kernel(problem, packed, room, engine_).description;
    // The reference kernels take a hundred times as long, and the unfolding ones become those at larger
    // sizes.
    const bool is_direct = !name_has(kernel, "ref") && !name_has(kernel, "gemm");
    if (fits(panels) && !is_direct) return {.panels = panels};
    // oneDNN's depthwise kernels take two axes.
    const auto depthwise = DepthwiseWeights::of(product, exprs);
    if (fits(depthwise) &&
        (conv->strides()->size() != 2 || !(name_has(kernel, "dw") || name_has(kernel, "int8"))))
      return {.depthwise = depthwise};
  }
  return {dense, packed, as_conv};
}

void Products::pack_again(std::byte* weights) const {
  for (const auto& [place, packing] : packings_) pack(packing, weights + place);
}

void Products::pack(const Packing& packing, std::byte* place) const {
  if (packing.panels) return packing.panels->pack(place);
  if (packing.depthwise) return packing.depthwise->pack(place);
  if (packing.layout == packing.dense) return;
  std::vector<std::byte> original(place, place + packing.dense.get_size());
  dnnl::stream stream(engine_);
  make_reorder({packing.dense, engine_, original.data()}, {packing.layout, engine_, place}).run(stream);
}

std::unique_ptr<Task> Products::make_task(const format::CpuProduct& product, const format::Profile& profile,
                                          std::span<const std::int64_t> exprs) const {
  return std::make_unique<LastingTask>(choose_task(product, profile, exprs), product, profile, exprs);
}

std::unique_ptr<Task> Products::choose_task(const format::CpuProduct& product, const format::Profile& profile,
                                            std::span<const std::int64_t> exprs) const {
  if (auto task = make_few_rows_task(product, exprs)) return task;
  const std::uint64_t place = profile.buffers()->Get(product.weights()->buffer())->place();
  const Packing* packing = product.packs_weights() ? &packings_.at(place) : nullptr;
  if (packing != nullptr && packing->panels) return make_panel_task(product, exprs, *packing->panels);
  if (packing != nullptr && packing->depthwise)
    return make_depthwise_task(product, exprs, *packing->depthwise);
  const DnnlProblem problem(product, exprs, packing != nullptr && packing->as_conv);
  const Layout& stored = packing != nullptr ? packing->layout : problem.dense_weights();
  const std::int64_t room = scratch_room(product, problem, profile, exprs);
  const auto task_for = [&](const DnnlKernel& kernel, const std::optional<MaskedInput>& masked) {
    const TeamSize team(kernel.threads);
    return std::make_unique<ProductTask>(product, exprs, kernel, stored, engine_, masked);
  };
  const DnnlKernel kernel = choose_kernel(problem, stored, room, engine_);
  if (!may_saturate(product, kernel.description)) return task_for(kernel, std::nullopt);
  auto both = std::make_unique<TwoTasks>();
  both->tasks = {task_for(kernel, MaskedInput{std::byte{0x7F}, room}),
                 task_for(choose_kernel(problem.adding_to_output(), stored, room, engine_),
                          MaskedInput{std::byte{0x80}, room})};
  return both;
}

}  // namespace tare::device::cpu
