#include "common/input_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "common/names.h"
#include "tensor_io/input_format.h"
#include "tensor_io/npy.h"
#include "tensor_io/npz.h"
#include "tensor_io/raw.h"
#include "tensor_io/tensor_proto.h"

namespace tare::cli {
namespace {

class InputReader {
 public:
  InputReader(const ListInputs& list_inputs, Console& console)
      : list_inputs_(list_inputs), console_(console) {}

  std::vector<Tensor> read(const NamedFile& file) {
    const Bytes bytes = snapshot_file(file.path);
    const InputFormat format = with_context(file.path, [&] { return format_of(file.path, bytes.span()); });
    // The model's own faults are not this file's.
    if (format != InputFormat::Npy || has_accents(file.name)) list_once();
    return with_context(file.path, [&] {
      std::vector<Tensor> tensors;
      switch (format) {
        case InputFormat::Npy: tensors.push_back(named(parse_npy(bytes.span()), file.name)); break;
        case InputFormat::Npz: tensors = read_archive(file, bytes.span()); break;
        case InputFormat::TensorProto: tensors.push_back(read_proto(file, bytes)); break;
        case InputFormat::Raw: tensors.push_back(read_raw(file, bytes.span())); break;
      }
      return tensors;
    });
  }

 private:
  void list_once() {
    if (inputs_) return;
    inputs_ = list_inputs_();
    names_ = names_of(*inputs_);
  }

  Tensor named(Tensor tensor, const std::string& name) const {
    const auto index = look_up(names_, name);
    tensor.name = index ? names_[*index] : name;
    return tensor;
  }

  Tensor read_raw(const NamedFile& file, std::span<const std::byte> bytes) const {
    Tensor tensor = parse_raw(bytes, (*inputs_)[find_name(names_, file.name, "input")]);
    console_.note(fmt::format("input '{}': read {} as raw {} {}", tensor.name, file.path,
                              name_of(tensor.type), shape_text(tensor.shape)));
    return tensor;
  }

  Tensor read_proto(const NamedFile& file, const Bytes& bytes) const {
    Tensor tensor = parse_tensor_proto(bytes);
    if (!file.name.empty() || names_.size() == 1)
      return named(std::move(tensor), file.name.empty() ? names_.front() : file.name);
    // ONNX's test data often leaves the tensor unnamed, and numbers the files.
    const std::string stem = std::filesystem::path(file.path).stem().string();
    for (std::size_t number = 0; tensor.name.empty() && number < names_.size(); ++number) {
      if (stem != fmt::format("input_{}", number)) continue;
      tensor.name = names_[number];
      console_.note(fmt::format("input '{}': taken from {}, by its number", tensor.name, file.path));
    }
    tensor.name = names_[find_name(names_, tensor.name, "input")];
    return tensor;
  }

  // numpy.savez gives these names to arrays that have none.
  bool is_in_order_of_inputs(const std::vector<std::string>& arrays) const {
    for (std::size_t number = 0; number < arrays.size(); ++number) {
      if (arrays[number] != fmt::format("arr_{}", number) || look_up(names_, arrays[number])) return false;
    }
    return arrays.size() == names_.size();
  }

  std::vector<Tensor> read_archive(const NamedFile& file, std::span<const std::byte> bytes) const {
    const Npz archive(bytes);
    const std::vector<std::string>& arrays = archive.names();
    std::vector<Tensor> tensors;
    if (!file.name.empty() || names_.size() == 1) {
      const std::string& name = file.name.empty() ? names_.front() : file.name;
      const auto index = arrays.size() == 1 ? 0 : look_up(arrays, name);
      if (!index)
        fail(ErrorCode::InvalidArgument, "it has no array named '{}'; {}", name, suggest(name, arrays));
      tensors.push_back(named(archive.read(*index), name));
      return tensors;
    }
    const bool is_in_order = is_in_order_of_inputs(arrays);
    std::vector<std::string> unused;
    for (std::size_t number = 0; number < arrays.size(); ++number) {
      if (const auto input = is_in_order ? number : look_up(names_, arrays[number]))
        tensors.push_back(named(archive.read(number), names_[*input]));
      else
        unused.push_back(arrays[number]);
    }
    if (tensors.empty()) {
      fail(ErrorCode::InvalidArgument, "none of its arrays ('{}') is named after an input; {}",
           join(arrays, "', '"), suggest(arrays.front(), names_));
    }
    if (is_in_order)
      console_.note(fmt::format("{}: its arrays have no names, and go in order to '{}'", file.path,
                                join(names_, "', '")));
    // Archives often hold labels or expected outputs too. Those matter only if an input has gone without.
    for (std::size_t number = 0; tensors.size() < names_.size() && number < unused.size(); ++number) {
      console_.log(LogLevel::Warning,
                   fmt::format("{}: the array '{}' is no input, and is left out; {}", file.path,
                               unused[number], suggest(unused[number], names_)));
    }
    return tensors;
  }

  const ListInputs& list_inputs_;
  Console& console_;
  std::optional<std::vector<ModelTensor>> inputs_;
  std::vector<std::string> names_;  // of inputs_
};

}  // namespace

std::vector<ModelTensor> as_model_tensors(const std::vector<TensorInfo>& inputs) {
  std::vector<ModelTensor> tensors;
  tensors.reserve(inputs.size());
  for (const TensorInfo& input : inputs)
    tensors.push_back({input.name, input.type, input.shape, input.dim_names});
  return tensors;
}

std::vector<Tensor> read_input_files(const std::vector<NamedFile>& files, const ListInputs& list_inputs,
                                     Console& console) {
  InputReader reader(list_inputs, console);
  std::vector<Tensor> tensors;
  for (const NamedFile& file : files) {
    for (Tensor& tensor : reader.read(file)) tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace tare::cli
