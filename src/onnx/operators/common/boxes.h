// What the kinds of non-maximum suppression share.
#pragma once

#include "onnx/import/emitter.h"

namespace tare::onnx {

// Two opposite corners, or a centre and two sizes.
using Box = std::vector<Expr>;

Box load_box(const At& at, ValueId boxes, const Dims& position);
Box low_corner_first(const Box& box);
Box corners_around_centre(const Box& box);

// The element that the position's last axis names.
Expr pick(const At& at, const std::vector<Expr>& elements);
// The same, of a box as ir::Suppress takes it.
Expr with_label(const At& at, Box corners, Expr label);

// The places of each row's best `count` candidates, best first, and -1 once there are no more.
// `is_candidate` is given a score and its place in the row.
ValueId order_candidates(Emitter& g, ValueId scores, const Dim& count,
                         const std::function<Expr(const At& at, Expr score, const Dim& place)>& is_candidate);

}  // namespace tare::onnx
