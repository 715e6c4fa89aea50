// A network, and the parser that fills it.
#include "network.h"

#include <deque>

#include "NvOnnxParser.h"
#include "base/file.h"
#include "model.h"

namespace tare::nvinfer {
namespace {

// Shared with the network's parsers.
using ModelSlot = std::shared_ptr<std::optional<Model>>;

class Network final : public WithReporter<nvinfer1::INetworkDefinition> {
 public:
  Network(nvinfer1::NetworkDefinitionCreationFlags flags, bool has_implicit_batch, const Reporter& reporter)
      : WithReporter(reporter), flags_(flags), has_implicit_batch_(has_implicit_batch) {}

  int32_t getNbInputs() const noexcept override { return count(&Model::inputs); }
  int32_t getNbOutputs() const noexcept override { return count(&Model::outputs); }
  int32_t getNbLayers() const noexcept override { return count(&Model::layers); }

  nvinfer1::ITensor* getInput(int32_t index) const noexcept override {
    return item("INetworkDefinition::getInput", &Model::inputs, index, "input");
  }
  nvinfer1::ITensor* getOutput(int32_t index) const noexcept override {
    return item("INetworkDefinition::getOutput", &Model::outputs, index, "output");
  }
  nvinfer1::ILayer* getLayer(int32_t index) const noexcept override {
    return item("INetworkDefinition::getLayer", &Model::layers, index, "layer");
  }

  void setName(const char* name) noexcept override {
    reporter_.succeeds("INetworkDefinition::setName", [&] { name_ = not_null(name, "the name"); });
  }
  const char* getName() const noexcept override { return name_.c_str(); }
  bool hasImplicitBatchDimension() const noexcept override { return has_implicit_batch_; }
  nvinfer1::NetworkDefinitionCreationFlags getFlags() const noexcept override { return flags_; }

  const ModelSlot& slot() const { return slot_; }

 private:
  template <class Item>
  std::size_t count(std::vector<Item> Model::*list) const {
    return *slot_ ? (**slot_.*list).size() : 0;
  }

  template <class Item>
  Item* item(const char* call, std::vector<Item> Model::*list, int32_t index, const char* what) const {
    return reporter_.attempt(call, nullptr, [&] {
      const std::size_t number = checked_index(index, count(list), what);
      return &(**slot_.*list)[number];
    });
  }

  nvinfer1::NetworkDefinitionCreationFlags flags_;
  bool has_implicit_batch_;
  std::string name_;
  ModelSlot slot_ = std::make_shared<std::optional<Model>>();
};

class ParserError final : public nvonnxparser::IParserError {
 public:
  explicit ParserError(Error error) : error_(std::move(error)) {}

  const char* desc() const noexcept override { return error_.what(); }

  nvonnxparser::ErrorCode code() const noexcept override {
    using enum nvonnxparser::ErrorCode;
    switch (error_.code()) {
      case ErrorCode::Internal: return kINTERNAL_ERROR;
      case ErrorCode::OutOfMemory: return kMEM_ALLOC_FAILED;
      case ErrorCode::InvalidArgument: return kINVALID_VALUE;
      case ErrorCode::InvalidModel: return kINVALID_GRAPH;
      case ErrorCode::LimitExceeded: return kUNSUPPORTED_GRAPH;
      case ErrorCode::Unsupported: return kUNSUPPORTED_NODE;
      case ErrorCode::NotAPlugin:
      case ErrorCode::PluginFailure: return kINVALID_NODE;
      default: return kMODEL_DESERIALIZE_FAILED;
    }
  }

 private:
  Error error_;
};

class Parser final : public nvonnxparser::IParser {
 public:
  Parser(const Network& network, nvinfer1::ILogger* logger)
      : reporter_(logger, network.reporter().generation()),
        slot_(network.slot()),
        has_implicit_batch_(network.hasImplicitBatchDimension()) {
    reporter_.set_recorder(network.getErrorRecorder());
  }

  bool parse(const void* model, std::size_t size, const char* path) noexcept override {
    return fill("IParser::parse", path, [&] {
      if (size > 0) not_null(model, "the address of the model");
      return Bytes::copy_of({static_cast<const std::byte*>(model), size});
    });
  }

  bool parseFromFile(const char* path, int32_t /*verbosity*/) noexcept override {
    return fill("IParser::parseFromFile", path, [&] { return snapshot_file(not_null(path, "the path")); });
  }

  int32_t getNbErrors() const noexcept override { return errors_.size(); }
  const nvonnxparser::IParserError* getError(int32_t index) const noexcept override {
    return reporter_.attempt("IParser::getError", nullptr,
                             [&] { return &errors_[checked_index(index, errors_.size(), "error")]; });
  }
  void clearErrors() noexcept override { errors_.clear(); }

 private:
  template <class Read>
  bool fill(const char* call, const char* path, const Read& read) {
    return reporter_.succeeds(call, [&] {
      try {
        at_api_boundary([&] {
          require_fillable();
          slot_->emplace(read(), path != nullptr ? std::optional(path) : std::nullopt,
                         reporter_.generation());
        });
      } catch (const Error& error) {
        errors_.emplace_back(error);
        throw;
      }
    });
  }

  void require_fillable() const {
    if (*slot_) fail(ErrorCode::InvalidArgument, "the network already holds a model; create one for each");
    if (!has_implicit_batch_) return;
    // Such a program would read a tensor's first size as its channels.
    fail(ErrorCode::InvalidArgument,
         "an ONNX model's shapes hold its batch, but this network's is implicit; create it with "
         "createNetworkV2() and kEXPLICIT_BATCH");
  }

  Reporter reporter_;
  ModelSlot slot_;
  bool has_implicit_batch_;
  std::deque<ParserError> errors_;
};

}  // namespace

nvinfer1::INetworkDefinition* create_network(nvinfer1::NetworkDefinitionCreationFlags flags,
                                             bool has_implicit_batch, const Reporter& reporter) {
  return new Network(flags, has_implicit_batch, reporter);
}

std::vector<std::byte> build_network(const nvinfer1::INetworkDefinition& network, Request request) {
  const auto& own = static_cast<const Network&>(network);
  if (!*own.slot())
    fail(ErrorCode::InvalidArgument,
         "the network is empty; fill it with a parser, and check that it succeeds");
  if (own.reporter().generation() >= 10 && request.options.precision != Precision::Model &&
      network.getFlag(nvinfer1::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED)) {
    fail(ErrorCode::InvalidArgument,
         "a kSTRONGLY_TYPED network keeps the model's types, so kFP16 and kBF16 cannot be set; drop one");
  }
  return (*own.slot())->build(std::move(request));
}

}  // namespace tare::nvinfer

nvonnxparser::IParser* nvonnxparser::tare_nvinfer_create_parser(nvinfer1::INetworkDefinition* network,
                                                                nvinfer1::ILogger* logger) noexcept {
  using namespace tare::nvinfer;
  return Reporter(logger, TARE_NVINFER_VERSION).attempt("createParser", nullptr, [&] {
    return std::make_unique<Parser>(*static_cast<const Network*>(not_null(network, "the network")), logger)
        .release();
  });
}
