#include "fuzz/readers.h"
#include "tensor_io/elements.h"
#include "tensor_io/npy.h"
#include "tensor_io/npz.h"
#include "tensor_io/tensor_proto.h"

namespace tare::testing {
namespace {

void use(const Tensor& tensor) {
  ensure(tensor.data.size() == cli::bytes_of(tensor.type, tensor.shape), "an array fills its shape");
  for (const DataType type : {DataType::Float16, DataType::Int64, DataType::Int32})
    cli::convert(tensor, type);
}

}  // namespace

void read_npy(std::span<const std::byte> file) { use(cli::parse_npy(file)); }

void read_npz(std::span<const std::byte> file) {
  const cli::Npz archive(file);
  for (std::size_t index = 0; index < archive.names().size(); ++index) use(archive.read(index));
}

void read_pb(std::span<const std::byte> file) {
  use(cli::parse_tensor_proto(Bytes(std::vector(file.begin(), file.end()))));
}

}  // namespace tare::testing
