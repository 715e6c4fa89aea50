// Finishes what split_attention.cuh has left in parts. A thread takes one vector of a query.
//
// Config: kThreads, kKeySplits, kRows, batches(), queries(), and what partial_softmax.cuh needs.
#pragma once

#include "attention/partial_softmax.cuh"

namespace tare {

template <class Config, class Epilogue>
TARE_INLINE void merge_attention(const Config& config, const Epilogue& epilogue, const void* scratch) {
  using Index = typename Config::Index;
  constexpr int kVectors = Config::kValueDepth / Epilogue::kVectorSize, kRows = Config::kRows;
  let_next_kernel_start();
  const Index place = Index(blockIdx.x) * Config::kThreads + threadIdx.x, row = place / kVectors % kRows,
              tile = place / kVectors / kRows;
  const Index each = ceil_div(config.queries(), kRows), query = tile % each * kRows + row;
  wait_for_inputs();
  if (tile / each >= config.batches() || query >= config.queries()) return;
  const auto* parts = static_cast<const PartialSoftmax<Config::kValueDepth>*>(scratch) +
                      tile * Config::kKeySplits * kRows + row;
  finish_query<Config::kKeySplits>(config, epilogue, parts, kRows, tile / each, query, place % kVectors);
}

}  // namespace tare
