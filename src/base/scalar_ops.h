// The table of scalar operations, which the IR and the CPU device each expand. ir/op.h has the traits.
#pragma once

// Name, text, operands, rough cost in additions, and traits. Operands and results have
// compute types (see compute_type()), and the operands of arithmetic share one type. Integers wrap.
//
// Narrow of a Float32 to an integer type of up to 16 bits quantises it: the result is the nearest number of
// that type, ties to even, and stays a Float32. NaN gives any of them.
//
// Check gives whether Int64 operand 0 lies in [operand 1, operand 2]. If not, the run fails at Instr::site.
// It is never dead code. isolate_checks() moves each into a Check node before anything is fused.
// clang-format off
#define TARE_SCALAR_OPS(X)                                                                                   \
  X(Constant,   "constant",    0,  0, 0)                                                                     \
  X(Index,      "index",       0,  0, 0) /* Instr::index, as an Int64 */                                     \
  X(Load,       "load",        0,  0, 0) /* of Instr::source at Instr::index, in bounds */                   \
  X(Convert,    "convert",     1,  1, kSteps) /* to Instr::type; see convert() */                            \
  X(Narrow,     "narrow",      1,  1, 0) /* as if stored as Instr::narrow and loaded again; see below */     \
  X(Neg,        "neg",         1,  1, kKeepsSize)                                                            \
  X(Abs,        "abs",         1,  1, kKeepsSize)                                                            \
  X(Not,        "not",         1,  1, 0) /* logical or bitwise, as are And, Or and Xor */                    \
  X(Floor,      "floor",       1,  1, kFloatOnly | kSteps | kKeepsSize)                                      \
  X(Ceil,       "ceil",        1,  1, kFloatOnly | kSteps | kKeepsSize)                                      \
  X(Round,      "round",       1,  1, kFloatOnly | kSteps | kKeepsSize) /* ties to even */                   \
  X(Sqrt,       "sqrt",        1,  8, kFloatOnly)                                                            \
  X(Exp,        "exp",         1, 16, kFloatOnly | kQuick | kGrows)                                          \
  X(Log,        "log",         1, 16, kFloatOnly)                                                            \
  X(Erf,        "erf",         1, 16, kFloatOnly)                                                            \
  X(Tanh,       "tanh",        1, 16, kFloatOnly)                                                            \
  X(Sigmoid,    "sigmoid",     1, 16, kFloatOnly | kQuick)                                                   \
  X(Gelu,       "gelu",        1, 16, kFloatOnly | kQuick | kClose | kKeepsSize)                             \
  X(GeluTanh,   "gelu_tanh",   1, 16, kFloatOnly | kQuick | kClose | kKeepsSize)                             \
  X(Sin,        "sin",         1, 16, kFloatOnly)                                                            \
  X(Cos,        "cos",         1, 16, kFloatOnly)                                                            \
  X(Tan,        "tan",         1, 16, kFloatOnly)                                                            \
  X(Asin,       "asin",        1, 16, kFloatOnly)                                                            \
  X(Acos,       "acos",        1, 16, kFloatOnly)                                                            \
  X(Atan,       "atan",        1, 16, kFloatOnly)                                                            \
  X(Sinh,       "sinh",        1, 16, kFloatOnly | kGrows)                                                   \
  X(Cosh,       "cosh",        1, 16, kFloatOnly | kGrows)                                                   \
  X(Asinh,      "asinh",       1, 16, kFloatOnly)                                                            \
  X(Acosh,      "acosh",       1, 16, kFloatOnly)                                                            \
  X(Atanh,      "atanh",       1, 16, kFloatOnly)                                                            \
  X(Add,        "add",         2,  1, 0)                                                                     \
  X(Sub,        "sub",         2,  1, 0)                                                                     \
  X(Mul,        "mul",         2,  1, 0)                                                                     \
  X(Div,        "div",         2,  8, kQuick) /* integers truncate, and x / 0 is 0 */                        \
  X(Rem,        "rem",         2,  8, kSteps) /* has the dividend's sign; integer x % 0 is 0 */              \
  X(Pow,        "pow",         2, 16, 0) /* integers truncate towards 0 */                                   \
  X(Min,        "min",         2,  1, 0) /* NaN wins, as in Max and their reductions */                      \
  X(Max,        "max",         2,  1, 0)                                                                     \
  X(And,        "and",         2,  1, 0)                                                                     \
  X(Or,         "or",          2,  1, 0)                                                                     \
  X(Xor,        "xor",         2,  1, 0)                                                                     \
  X(ShiftLeft,  "shift_left",  2,  1, 0) /* logical; a count outside [0, 64) gives 0 */                      \
  X(ShiftRight, "shift_right", 2,  1, 0) /* likewise */                                                      \
  X(Equal,      "equal",       2,  1, kCompares | kSteps)                                                    \
  X(Less,       "less",        2,  1, kCompares | kSteps)                                                    \
  X(LessEqual,  "less_equal",  2,  1, kCompares | kSteps)                                                    \
  X(Select,     "select",      3,  1, 0) /* operand 0 ? operand 1 : operand 2 */                             \
  X(Check,      "check",       3,  1, 0) /* see below */                                                     \
  X(ReduceSum,  "reduce_sum",  1,  1, kReduces | kKeepsSize)                                                 \
  X(ReduceProd, "reduce_prod", 1,  1, kReduces)                                                              \
  X(ReduceMin,  "reduce_min",  1,  1, kReduces | kKeepsSize)                                                 \
  X(ReduceMax,  "reduce_max",  1,  1, kReduces | kKeepsSize)

// These two exist only in the IR. The others have a CpuOp of the same name.
#define TARE_IR_ONLY_OPS(X)                                                                                  \
  X(Result,     "result",      0,  0, 0) /* what the node's product gives at this position */                \
  X(AsIndex,    "as_index",    1,  1, 0) /* an Int64 clamped to [0, Instr::index) */
// clang-format on
