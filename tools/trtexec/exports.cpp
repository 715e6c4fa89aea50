#include "exports.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/data_type.h"
#include "base/text.h"
#include "common/json_string.h"
#include "common/model.h"
#include "io_formats.h"
#include "tensor_io/elements.h"

namespace tare::trtexec {
namespace {

std::filesystem::path resolved(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored);
}

// The fewest digits that read back as the same value.
std::string value_text(const Tensor& tensor, std::size_t index) {
  if (!is_float(tensor.type)) return cli::element_text(tensor, index);
  const double value = cli::element(tensor, index);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return tensor.type == DataType::Float64 ? fmt::format("{}", value)
                                          : fmt::format("{}", static_cast<float>(value));
}

void append_values(std::string& text, const Tensor& tensor, std::string_view separator) {
  for (std::size_t index = 0; index < cli::count_of(tensor); ++index)
    text.append(index > 0 ? separator : "").append(value_text(tensor, index));
}

std::string dimensions(const Tensor& tensor) { return tensor.shape.empty() ? "" : shape_text(tensor.shape); }

}  // namespace

std::optional<std::string> read_export_path(CommandLine& line, std::string_view flag,
                                            std::vector<std::string>& spared) {
  std::optional<std::string> path = line.text(flag);
  if (!path || *path == "/dev/null") return std::nullopt;
  if (cli::is_onnx_path(*path) || std::ranges::count(spared, resolved(*path), resolved) > 0)
    refuse(flag, "writing {} could destroy a model, or another flag's file; choose another name", *path);
  with_context(flag, [&] { const AtomicFile fails_before_a_long_build(*path); });
  spared.push_back(*path);
  return path;
}

void write_text(const std::string& path, std::string_view text) {
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

std::string times_json(std::span<const Query> queries) {
  std::string text = "[";
  for (const Query& query : queries) {
    text += &query == queries.data() ? "\n  {" : ",\n  {";
    for (const auto& [name, span] : {std::pair{"Enq", query.enqueue},
                                     {"H2d", query.h2d},
                                     {"Compute", query.compute},
                                     {"D2h", query.d2h}})
      text += fmt::format(R"("start{0}Ms": {1:.6f}, "end{0}Ms": {2:.6f}, )", name, span.start, span.end);
    text += fmt::format(
        R"("h2dMs": {:.6f}, "computeMs": {:.6f}, "d2hMs": {:.6f}, "latencyMs": {:.6f}, "endToEndMs": {:.6f}}})",
        query.h2d.ms(), query.compute.ms(), query.d2h.ms(), query.latency_ms(),
        query.d2h.end - query.h2d.start);
  }
  return text + "\n]\n";
}

std::string outputs_json(std::span<const Tensor> outputs) {
  std::string text = "[";
  for (const Tensor& output : outputs) {
    text += fmt::format(R"({}  {{"name": {}, "dimensions": "{}", "values": [)",
                        &output == outputs.data() ? "\n" : ",\n", cli::json_string(output.name),
                        dimensions(output));
    append_values(text, output, ", ");
    text += "]}";
  }
  return text + "\n]\n";
}

std::string outputs_text(std::span<const Tensor> outputs) {
  std::string text = "Output Tensors:";
  for (const Tensor& output : outputs) {
    text += fmt::format("\n{}: ({})\n", output.name, dimensions(output));
    append_values(text, output, " ");
  }
  return text;
}

void write_raw_files(std::span<const Tensor> tensors, std::string_view role, Console& console) {
  std::set<std::string> paths;
  for (const Tensor& tensor : tensors) {
    std::string name = tensor.name, sizes = dimensions(tensor);
    std::ranges::replace_if(
        name,
        [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.' && letter != '-'; },
        '_');
    std::ranges::replace(sizes, 'x', '.');
    const auto path = [&] {
      return fmt::format("{}.{}.{}.{}.raw", name, role, sizes, type_name(tensor.type));
    };
    while (!paths.insert(path()).second) name += '_';
    write_text(path(), {reinterpret_cast<const char*>(tensor.data.data()), tensor.data.size()});
    console.note(fmt::format("Wrote {} '{}' to {}", role, tensor.name, path()));
  }
}

}  // namespace tare::trtexec
