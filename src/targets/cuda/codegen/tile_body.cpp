#include "targets/cuda/codegen/tile_body.h"

#include <algorithm>

#include "ir/core/indexing.h"
#include "ir/eval/repack.h"

namespace tare::targets::cuda {

using namespace ir;

namespace {

bool stores_along_rows(const Node& node) {
  const int last = static_cast<int>(node.axes.size()) - 1;
  const Dim column = axis_variables(node.axes).back();
  return std::ranges::none_of(node.body.stores, [&](const Store& store) {
    return !store.peak && (store.offset - column).uses_variable(last);
  });
}

// The instructions that are computed once for all rows. They follow from a number that the run has found,
// such as a dynamic scale, and from what is the same in every row.
std::vector<bool> find_hoisted(const Graph& graph, const Body& body, const std::vector<bool>& by_row) {
  std::vector<bool> follows(body.code.size()), is_hoisted(body.code.size());
  for (Ref ref = 0; ref < body.code.size(); ++ref) {
    const Instr& instr = body.code[ref];
    follows[ref] = (instr.op == Op::Load && !graph[instr.source].data && instr.index.is_constant()) ||
                   std::ranges::any_of(instr.dependencies(), [&](Ref used) { return follows[used]; });
    is_hoisted[ref] = follows[ref] && !by_row[ref] && !has_checks(body);
  }
  for (Ref ref = static_cast<Ref>(body.code.size()) - 1; ref >= 0; --ref) {
    for (const Ref used : body.code[ref].dependencies())
      is_hoisted[used] = is_hoisted[used] || is_hoisted[ref];
  }
  return is_hoisted;
}

// Which instructions load_columns() computes, and which of those finish() needs.
struct ColumnCode {
  ColumnCode(const Graph& graph, const Body& body, const std::vector<bool>& by_row)
      : computes(find_hoisted(graph, body, by_row)), keeps(body.code.size()) {
    for (Ref ref = 0; ref < body.code.size(); ++ref) {
      const Instr& instr = body.code[ref];
      if (instr.op == Op::Load && instr.dependencies().empty() && !by_row[ref]) computes[ref] = true;
      for (const Ref used : instr.dependencies())
        keeps[used] = keeps[used] || (computes[used] && !computes[ref]);
    }
    for (const Store& store : body.stores) keeps[store.value] = computes[store.value];
  }

  std::vector<bool> computes, keeps;
};

}  // namespace

Matrices Matrices::of(const Dims& axes, std::size_t row_axes) {
  const Dims outer(axes.begin(), axes.end() - 1 - row_axes),
      rows(axes.begin() + outer.size(), axes.end() - 1);
  return {product(outer), product(rows), axes.back(),
          [outer, rows](const Dim& batch, const Dim& row, const Dim& column) {
            Dims at = unflatten(batch, outer);
            for (const Dim& index : rows.size() == 1 ? Dims{row} : unflatten(row, rows)) at.push_back(index);
            at.push_back(column);
            return at;
          }};
}

Matrices Matrices::of_pixels(const Dims& axes, std::int64_t groups) {
  const Dims pixels(axes.begin(), axes.end() - 1);
  const Dim channels = floor_div(axes.back(), groups);
  return {groups, product(pixels), channels,
          [pixels, channels](const Dim& group, const Dim& row, const Dim& column) {
            Dims at = unflatten(row, pixels);
            at.push_back(group * channels + column);
            return at;
          }};
}

Matrices Matrices::of_product(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv != nullptr) return of_pixels(node.axes, conv->groups);
  Matrices result = of(node.axes);
  if (const auto* matmul = node.as<Matmul>()) result.sums_per_element = matmul->sums_per_element;
  result.columns *= result.sums_per_element;
  return result;
}

void add_tile_body(KernelWriter& writer, std::string_view name, const Body& body, const Matrices& matrices,
                   int vector_size, bool has_tf32_result) {
  const int elements = vector_size / matrices.sums_per_element;
  const Dims at = axis_variables(
      Dims{matrices.batches, matrices.rows, floor_div(matrices.columns, vector_size), elements});
  VectorCode code(writer, body,
                  {.names = {"batch", "row", "vector"},
                   .component = 3,
                   .vector_size = elements,
                   .position = matrices.position(at[0], at[1], at[2] * elements + at[3]),
                   .sums_per_element = matrices.sums_per_element},
                  has_tf32_result);
  struct Loads {
    std::string name, members, statements;
  } by_column{"columns"}, by_row{"loaded"};
  bool columns_are_constant = true;
  std::string finish, prefetches, given;
  if (elements != vector_size) {
    // The template counts sums, and the statements elements.
    finish = prefetches = by_column.statements = by_row.statements =
        fmt::format("    constexpr int kVectorSize = {};\n", elements);
    by_column.members = by_row.members = "    static" + finish;
  }
  const ColumnCode columns(writer.graph(), code.body(), varies_along(code.body(), 1, 2));
  for (Ref ref = 0; ref < code.body().code.size(); ++ref) {
    const Instr& instr = code.body().code[ref];
    if (columns.computes[ref] && instr.op == Op::Load && !writer.graph()[instr.source].data)
      columns_are_constant = false;
    if (instr.op == Op::Constant) {
      code.keep_at(ref, code.expression(instr));
    } else if (writer.given_place(instr.source)) {
      finish += code.define(ref);
      given = "  mutable float given[2];\n";
    } else if (columns.computes[ref] && !columns.keeps[ref]) {
      by_column.statements += code.define(ref);
    } else if (columns.computes[ref] || (instr.op == Op::Load && instr.dependencies().empty())) {
      Loads& loads = columns.computes[ref] ? by_column : by_row;
      loads.members += code.declare(ref, fmt::format("t{}", ref));
      code.keep_at(ref, fmt::format("{}.t{}", loads.name, ref));
      loads.statements += code.assign(ref);
      if (&loads == &by_row) prefetches += code.prefetch(ref);
    } else {
      finish += code.define(ref);
    }
  }
  for (const Store& store : code.body().stores) finish += code.store(store);
  writer.add_body(
      name,
      given +
          fmt::format(
              "  static constexpr int kVectorSize = {};\n  static constexpr bool kColumnsAreConstant = {};\n"
              "  struct Columns {{\n{}  }};\n  struct Loaded {{\n{}  }};\n"
              "  TARE_INLINE Columns load_columns(Index batch, Index vector) const {{\n"
              "    Columns columns;\n{}    return columns;\n  }}\n"
              "  TARE_INLINE Loaded load(Index batch, Index row, Index vector) const {{\n"
              "    Loaded loaded;\n{}    return loaded;\n  }}\n"
              "  TARE_INLINE void prefetch(Index batch, Index row, Index vector) const {{\n{}  }}\n"
              "  template <class Result>\n  TARE_INLINE void finish(const Columns& columns, const "
              "Loaded& loaded, "
              "Result (&result)[kVectorSize], Index batch, Index row, Index vector) const {{\n{}  }}\n",
              vector_size, columns_are_constant, by_column.members, by_row.members, by_column.statements,
              by_row.statements, prefetches, finish));
}

int epilogue_vector_size(const Graph& graph, const Node& node, const Dim& columns) {
  int vector_size = 8;
  for (const ValueId output : node.results()) {
    if (size_of(graph[output].type) > 2) vector_size = 4;
  }
  while (!exact_div(columns, vector_size)) vector_size /= 2;
  // It decides how weights lie. A Conv's channels are the same in every profile, so those still share them.
  return node.as<Conv>() != nullptr ? fit_to_stores(node, vector_size) : vector_size;
}

int add_product(KernelWriter& writer, const Node& node, OperandForm form) {
  // So many columns of B may not stay in L2 from one row of tiles to the next.
  constexpr std::int64_t kWide = 4096, kBand = 8;
  const Matrices result = Matrices::of_product(node);
  const int vector_size = epilogue_vector_size(writer.graph(), node, result.columns);
  writer.add_direction();
  writer.constant("kBand", result.columns.typical() >= kWide ? kBand : 1);
  // A thread is given only its own rows' numbers.
  const bool is_given =
      std::ranges::any_of(node.inputs(), [&](ValueId id) { return writer.given_place(id).has_value(); });
  writer.flag("kPacksDown",
              !is_given && vector_size < 4 && result.columns.typical() >= 32 && stores_along_rows(node));
  writer.size("batches", result.batches);
  writer.size("rows", result.rows);
  writer.size("columns", result.columns);
  writer.flag("kSplits", form == OperandForm::Split);
  add_tile_body(writer, "Epilogue", node.body, result, vector_size, form == OperandForm::Rounded);
  return vector_size;
}

void add_function_of_rows(KernelWriter& writer, std::string_view declaration, const Matrices& matrices,
                          const std::function<Dim(const Dims&)>& offset_at, std::string_view array) {
  const Dims at = matrices.position(Dim::variable(0, matrices.batches), Dim::variable(1, matrices.rows), 0);
  const std::string offset = writer.index(offset_at(at), [](int id) { return id == 0 ? "batch" : "row"; });
  writer.member(fmt::format("TARE_INLINE {}(Index batch, Index row) const {{ return {}; }}", declaration,
                            array.empty() ? offset : fmt::format("{}[{}]", array, offset)));
}

void add_rows(KernelWriter& writer, std::string_view name, const ir::View& view, std::size_t row_axes) {
  add_function_of_rows(writer, fmt::format("Index row_of_{}", name), Matrices::of(view.shape, row_axes),
                       [&](const Dims& at) { return view.offset_at(at); });
  writer.add_argument(fmt::format("const {}*", stored_name(writer.graph()[view.value].type)), {view.value});
}

EpilogueCost epilogue_cost_of(const Graph& graph, const Node& node) {
  EpilogueCost cost;
  const std::vector<bool> by_row = varies_along(node.body, 0, static_cast<int>(node.axes.size()) - 1);
  const std::vector<bool> by_column =
      varies_along(node.body, static_cast<int>(node.axes.size()) - 1, static_cast<int>(node.axes.size()));
  const ColumnCode columns(graph, node.body, by_row);
  for (std::size_t ref = 0; ref < node.body.code.size(); ++ref) {
    const Instr& instr = node.body.code[ref];
    if (!columns.computes[ref] || instr.op == Op::Load) cost.operations += cost_of(instr.op);
    if (instr.op == Op::Load && by_row[ref] && by_column[ref])
      cost.load_bytes += static_cast<int>(size_of(graph[instr.source].type));
  }
  for (const ValueId output : node.results())
    cost.store_bytes += static_cast<int>(size_of(graph[output].type));
  const int sums = Matrices::of_product(node).sums_per_element;
  for (int* figure : {&cost.operations, &cost.load_bytes, &cost.store_bytes})
    *figure = ceil_div(*figure, sums);
  return cost;
}

void add_window(KernelWriter& writer, const PlanarConv& conv) {
  writer.constant("kWindowY", conv.window_y());
  writer.constant("kWindowX", conv.window_x());
  writer.constant("kStrideY", conv.strides[0]);
  writer.constant("kStrideX", conv.strides[1]);
  writer.constant("kDilationY", conv.dilations[0]);
  writer.constant("kDilationX", conv.dilations[1]);
  writer.size("output_height", conv.output_height);
  writer.size("output_width", conv.output_width);
  writer.size("pad_y", conv.pads[0]);
  writer.size("pad_x", conv.pads[1]);
}

void add_taps(KernelWriter& writer, const PlanarConv& conv) {
  const View& weights = conv.weights;
  const View by_tap{weights.value,
                    {weights.shape[1], weights.shape[2], weights.shape[0]},
                    {weights.strides[1], weights.strides[2], weights.strides[0]},
                    weights.offset};
  writer.add_argument("const float*", {.value = weights.value, .pack = [&graph = writer.graph(), by_tap] {
                                         return repack(graph, by_tap, DataType::Float32);
                                       }});
}

}  // namespace tare::targets::cuda
