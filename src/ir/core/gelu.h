#pragma once

#include <optional>
#include <utility>

#include "ir/core/body.h"

namespace tare::ir {

// Models before opset 20, and many since, write a GELU out: as a product of x, 0.5, and 1 plus an Erf or a
// Tanh, in any order. If `a` times `b` is such a product, gives Gelu or GeluTanh, and the x.
std::optional<std::pair<Op, Ref>> match_gelu(const Body& body, Ref a, Ref b);

}  // namespace tare::ir
