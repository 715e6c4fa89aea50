#include "targets/cuda/families/gemm/pool_window.h"

#include "ir/core/indexing.h"

namespace tare::targets::cuda {
namespace {

using namespace ir;

Dim without_bounds(const Dim& place) {
  const Atom* atom = place.as_atom();
  if (atom == nullptr || (atom->kind != Atom::Kind::Min && atom->kind != Atom::Kind::Max)) return place;
  return without_bounds(atom->left.has_variables() ? atom->left : atom->right);
}

// `pixel` and `tap` are axes of the Reduce.
std::optional<PoolWindow::Axis> as_window_axis(const Node& pool, const Dim& index, const Dim& unit,
                                               const Dim& size, std::size_t pixel, std::size_t tap) {
  const Dims at = axis_variables(pool.axes);
  Dims along(at.size());
  along[pixel] = at[pixel], along[tap] = at[tap];
  const std::optional<Dim> place = exact_div(at_position(index, along), unit);
  const auto affine = place ? as_affine(without_bounds(*place), at.size()) : std::nullopt;
  if (!affine || !pool.axes[tap].is_constant() || !affine->offset.is_constant() ||
      !std::ranges::all_of(affine->strides, &Dim::is_constant))
    return std::nullopt;
  const PoolWindow::Axis axis{pool.axes[pixel], *place, affine->strides[pixel].constant(),
                              -affine->offset.constant(),
                              (pool.axes[tap].constant() - 1) * affine->strides[tap].constant() + 1};
  const Dim plain = without_bounds(*place);
  const bool is_clamped = *place == plain || *place == max(plain, 0) || *place == min(plain, size - 1) ||
                          *place == min(max(plain, 0), size - 1) || *place == max(min(plain, size - 1), 0);
  return is_clamped && axis.stride >= 0 && axis.pad >= 0 && axis.pad < axis.span ? std::optional(axis)
                                                                                 : std::nullopt;
}

}  // namespace

std::optional<PoolWindow> PoolWindow::of(const Workload& workload) {
  const Node &writer = workload.nodes[0], &pool = workload.nodes[1];
  const Dims& shape = writer.axes;
  const std::size_t kept = pool.kept_axes().size();
  if (pool.as<Reduce>() == nullptr || shape.size() != 4 || (kept != 3 && kept != 4) ||
      pool.axes.size() != kept + 2 || (kept == 4 ? pool.axes[0] : 1) != shape[0] ||
      pool.axes[kept - 1] != shape[3] || writer.body.stores.size() != 1)
    return std::nullopt;
  const Store& store = writer.body.stores[0];
  const auto load = std::ranges::find(pool.body.code, store.target, &Instr::source);
  if (store.offset != dense_offset(shape) || workload.graph[store.target].count() != product(shape) ||
      !workload.has_one_reader(store.target) ||
      std::ranges::count(pool.body.code, store.target, &Instr::source) != 1 || !load->dependencies().empty())
    return std::nullopt;
  const auto y = as_window_axis(pool, load->index, shape[2] * shape[3], shape[1], kept - 3, kept),
             x = as_window_axis(pool, load->index, shape[3], shape[2], kept - 2, kept + 1);
  const Dims at = axis_variables(pool.axes);
  if (!y || !x ||
      load->index != flatten(Dims{kept == 4 ? at[0] : 0, y->place, x->place, at[kept - 1]}, shape))
    return std::nullopt;
  return PoolWindow{store.target, {*y, *x}};
}

}  // namespace tare::targets::cuda
