#include "callbacks.h"
#include "gil.h"
#include "module.h"

namespace tare::python {
namespace {

template <class Range, class Bound>
std::map<std::string, Range> ranges_of(nb::handle ranges) {
  std::map<std::string, Range> converted;
  for (const auto& [name, range] : nb::cast<std::map<std::string, std::tuple<Bound, Bound, Bound>>>(ranges))
    converted[name] = {std::get<0>(range), std::get<1>(range), std::get<2>(range)};
  return converted;
}

ShapeProfile profile_of(nb::handle profile) {
  return {ranges_of<ShapeRange, Shape>(profile["shapes"]),
          ranges_of<SizeRange, std::int64_t>(profile["dims"])};
}

Tensor constant_of(nb::handle constant) {
  const auto [name, type, shape, bytes] = nb::cast<std::tuple<std::string, int, Shape, nb::bytes>>(constant);
  const std::span<const std::byte> data = span_of(bytes);
  return {name, static_cast<DataType>(type), shape, {data.begin(), data.end()}};
}

// `given` has every field of BuildOptions but the callbacks.
BuildOptions options_of(const nb::dict& given) {
  BuildOptions options;
  const auto read = [&]<class Field>(Field& field, const char* name) {
    field = nb::cast<Field>(given[name]);
  };
  read(options.target, "target");
  read(options.memory_limit, "memory_limit");
  read(options.scratch_limit, "scratch_limit");
  read(options.keep_fp32, "keep_fp32");
  read(options.bounds, "bounds");
  read(options.random_seed, "random_seed");
  read(options.tf32, "tf32");
  read(options.portable, "portable");
  read(options.tune, "tune");
  read(options.timing_cache, "timing_cache");
  options.precision = static_cast<Precision>(nb::cast<int>(given["precision"]));
  for (const auto& [name, type] : nb::cast<std::map<std::string, int>>(given["io_types"]))
    options.io_types[name] = static_cast<DataType>(type);
  ShapeProfile common = profile_of(given);
  options.shapes = std::move(common.shapes);
  options.dims = std::move(common.dims);
  for (const nb::handle profile : given["profiles"]) options.profiles.push_back(profile_of(profile));
  for (const nb::handle constant : given["constants"]) options.constants.push_back(constant_of(constant));
  for (const nb::handle plugin : given["plugins"])
    options.plugins.emplace_back(nb::cast<std::filesystem::path>(plugin));
  return options;
}

template <class Source>
BuiltEngine build_source(const Source& model, const nb::dict& given) {
  BuildOptions options = options_of(given);
  const auto callbacks = Callbacks::create(given["log"], given["progress"]);
  options.logger = callbacks->logger();
  options.progress = callbacks->progress();
  std::optional<BuiltEngine> built;
  callbacks->call([&] { built = build(model, options); });
  return *built;
}

nb::bytes bytes_of(const BuiltEngine& engine) {
  const std::vector<std::byte> bytes = without_gil([&] { return engine.bytes(); });
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

void define_building(nb::module_& module) {
  const nb::call_guard<WithoutGil> released;
  nb::class_<TimingCache>(module, "TimingCache")
      .def(nb::init<>())
      .def("save", &TimingCache::save, released)
      .def("json", &TimingCache::json, released)
      .def("merge", &TimingCache::merge, released)
      .def("size", &TimingCache::size, released);
  module.def("load_timing_cache", &TimingCache::load, released);
  module.def(
      "parse_timing_cache", [](const std::string& json) { return TimingCache::parse(json); }, released);

  nb::class_<BuiltEngine>(module, "BuiltEngine")
      .def("save", &BuiltEngine::save, released)
      .def("to_bytes", &bytes_of);
  module.def("build_file", &build_source<std::filesystem::path>);
  module.def("build_bytes", [](const nb::bytes& model, const nb::dict& given) {
    return build_source(span_of(model), given);
  });
}

}  // namespace tare::python
