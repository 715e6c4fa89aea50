#pragma once

#include <memory>

#include "NvInfer.h"
#include "builder_calls.h"
#include "config.h"
#include "reporter.h"

namespace tare::nvinfer {

// The caller owns it.
nvinfer1::INetworkDefinition* create_network(nvinfer1::NetworkDefinitionCreationFlags flags,
                                             bool has_implicit_batch, const Reporter& reporter);

// `options` are those of the configuration, to which this adds the network's own.
std::vector<std::byte> build_network(const nvinfer1::INetworkDefinition& network, Request request);

}  // namespace tare::nvinfer
