#pragma once

#include "onnx/import/call.h"

// What a node takes for granted of its inputs' values. A check is made at each position of the formula that
// it is in, if anything needs that formula's result. A later pass drops those that it can prove.
namespace tare::onnx {

// Fails the run unless an integer lies in [low, high]. `subject` is as "the batch index".
Expr check_range(const CheckSite& site, Expr value, const Dim& low, const Dim& high);
Expr check_range(const Call& c, std::string subject, Expr value, const Dim& low, const Dim& high);

// The same for each element of a tensor, whether or not the node's results are needed.
void check_elements(Emitter& g, const Call& c, const std::string& subject, ValueId values, const Dim& low,
                    const Dim& high);

// Returns the divisor. Only an integer is checked.
Expr checked_divisor(const Call& c, Expr divisor);

// An index from data, which counts from the end if it is negative.
struct CheckedIndex {
  Dim place;       // in bounds, whatever the data
  Expr is_inside;  // false only in a run that fails
};
CheckedIndex checked_index(const Call& c, CheckKind kind, Expr index, const Dim& extent);

}  // namespace tare::onnx
