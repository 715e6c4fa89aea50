#include "onnx/import/inputs.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <set>

#include "base/text.h"
#include "onnx/import/io_types.h"
#include "onnx/import/tensor.h"
#include "onnx/proto/errors.h"
#include "onnx/shapes/open_sizes.h"

namespace tare::onnx {
namespace {

// Checks an option's names, and resolves "".
template <class Setting, class Pairs>
std::map<std::string, Setting> by_input_name(const Pairs& settings, const std::vector<std::string>& names) {
  std::map<std::string, Setting> resolved;
  for (const auto& [given, setting] : settings) {
    if (given.empty() && names.size() != 1) {
      fail(ErrorCode::InvalidArgument, "the model has {} inputs, so name the one that you mean: '{}'",
           names.size(), join(names, "', '"));
    }
    const std::string& name = given.empty() ? names.front() : given;
    if (std::ranges::find(names, name) == names.end()) {
      fail(ErrorCode::InvalidArgument, "the model has no input '{}'; {}", name, suggest(name, names));
    }
    if (!resolved.emplace(name, setting).second)
      fail(ErrorCode::InvalidArgument, "input '{}' is given twice", name);
  }
  return resolved;
}

// Floats round to the input's type, and integers must fit it.
Bytes contents_as(DataType type, const Tensor& given) {
  const std::size_t count = product(Dims(given.shape.begin(), given.shape.end())).constant();
  if (size_of(given.type) == 0 || given.data.size() != count * size_of(given.type)) {
    fail(ErrorCode::InvalidArgument, "the constant has {} bytes, which do not fill a {} tensor of shape {}",
         given.data.size(), name_of(given.type), shape_text(given.shape));
  }
  if (is_float(type) != is_float(given.type) || is_integer(type) != is_integer(given.type)) {
    fail(ErrorCode::InvalidArgument, "the constant is {}, but the model takes {}; convert it first",
         name_of(given.type), name_of(type));
  }
  std::vector<std::byte> bytes(count * size_of(type));
  for (std::size_t i = 0; i < count; ++i) {
    const ir::Scalar value = ir::read_scalar(&given.data[i * size_of(given.type)], given.type);
    const ir::Scalar stored =
        ir::narrow(ir::convert(value, compute_type(given.type), compute_type(type)), type);
    const bool changes_sign = value.integer < 0 && compute_type(type) != compute_type(given.type);
    if (stored.integer != value.integer || changes_sign ||
        std::isinf(stored.real) != std::isinf(value.real)) {
      fail(ErrorCode::InvalidArgument, "element {} of the constant does not fit the model's {}", i,
           name_of(type));
    }
    ir::write_scalar(&bytes[i * size_of(type)], type, stored);
  }
  return Bytes(std::move(bytes));
}

DataType type_of(const ValueInfo& input) {
  if (!input.is_tensor) unsupported("sequences, maps and optionals are not supported as inputs");
  return data_type(input.element_type);
}

// The input that stands for a shape tensor, with an open size for each of its values.
ValueInfo as_open_shape(ValueInfo list, const ShapeRange* range) {
  const std::int64_t length = !list.shape || list.shape->size() > 1 ? 0
                              : list.shape->empty()                 ? 1
                                                                    : list.shape->front().size.value_or(0);
  if (!is_integer(type_of(list)) || length < 1)
    fail(ErrorCode::InvalidArgument,
         "it is given values as a shape tensor, but is no integer list of a fixed length");
  if (range == nullptr || std::ssize(range->opt) != length)
    fail(ErrorCode::InvalidArgument, "as a shape tensor it needs {} values in every profile", length);
  list.shape.emplace(length);
  return list;
}

}  // namespace

std::map<std::string, ir::ValueId> add_inputs(Emitter& builder, const Graph& model,
                                              const ImportOptions& options) {
  std::set<std::string_view> initialized;
  for (const EncodedTensor& tensor : model.initializers) initialized.insert(tensor.name);
  std::vector<std::pair<std::string, const Tensor*>> given;
  for (const Tensor& tensor : options.constants) {
    given.emplace_back(tensor.name, &tensor);
    initialized.erase(tensor.name);
  }
  std::vector<const ValueInfo*> inputs;
  std::vector<std::string> names;
  for (const ValueInfo& input : model.inputs) {
    if (initialized.contains(input.name)) continue;
    with_context(place_of(input), [&] { type_of(input); });
    inputs.push_back(&input);
    names.push_back(input.name);
  }
  const auto constants = by_input_name<const Tensor*>(given, names);
  auto ranges = by_input_name<ShapeRange>(options.shapes, names);
  for (const auto& [name, constant] : constants) ranges[name] = ShapeRange::fixed(constant->shape);

  std::list<ValueInfo> stand_ins;
  std::vector<const ValueInfo*> shaped = inputs;
  for (const std::string& name : options.shape_tensors) {
    const std::size_t place = std::ranges::find(names, name) - names.begin();
    if (place == names.size())
      fail(ErrorCode::InvalidArgument, "the model has no input '{}'; {}", name, suggest(name, names));
    with_context(place_of(*inputs[place]), [&] {
      shaped[place] = &stand_ins.emplace_back(
          as_open_shape(*inputs[place], ranges.contains(name) ? &ranges[name] : nullptr));
    });
  }
  const std::map<std::string, Dims> shapes = settle_shapes(builder, shaped, ranges, options);
  std::map<std::string, ir::ValueId> values;
  for (const ValueInfo* input : inputs) {
    with_context(place_of(*input), [&] {
      const Dims& shape = shapes.at(input->name);
      check_shape(shape);
      const DataType type = type_of(*input);
      const auto fixed = constants.find(input->name);
      values[input->name] =
          fixed == constants.end()
              ? builder.input(input->name, outer_type(input->name, type, options), shape)
              : builder.constant(input->name, type, shape, contents_as(type, *fixed->second));
      if (!options.shape_tensors.contains(input->name)) return;
      const auto rank = static_cast<int>(input->shape->size());
      builder.graph().values[values[input->name]].list_rank = rank;
      values[input->name] = builder.from_dims(type, Dims(rank, std::ssize(shape)), shape);
    });
  }
  return values;
}

}  // namespace tare::onnx
