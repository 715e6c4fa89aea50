#include <algorithm>

#include "base/dim_table.h"
#include "onnx/import/operator_table.h"
#include "onnx/operators/common/interpolation.h"
#include "onnx/shapes/fraction.h"

namespace tare::onnx {
namespace {

struct Method {
  std::string_view mode, transform = "asymmetric";
  std::string_view rounding;  // empty before opset 11
  double cubic_coefficient = 0, outside_value = 0;
  bool excludes_outside = false, antialiases = false;
};

struct ResizedAxis {
  int number = 0;
  Dim from, to;
  Fraction scale = 1;
  Fraction start = 0, end = 1;  // of the region of interest
  // Float32 scalars, in their place, for an axis of which one is not a constant.
  struct Floats {
    ValueId scale, start, end;
  };
  std::optional<Floats> floats;
};

// The input's coordinate for an index of the output. Where a scale gives a fractional size, PyTorch,
// onnxruntime and ONNX's text align the corners of the whole one, though ONNX's reference code does not.
Fraction source_of(const Method& method, const ResizedAxis& axis, const Dim& index) {
  const Fraction half(1, 2), here = index, last = axis.from - 1;
  const Dim steps = max(axis.to - 1, 1), has_several = min(axis.to - 1, 1);
  if (method.transform == "asymmetric") return here / axis.scale;
  if (method.transform == "align_corners") return here * Fraction(axis.from - 1, steps);
  if (method.transform == "tf_half_pixel_for_nn") return (here + half) / axis.scale;
  if (method.transform == "tf_crop_and_resize") {
    const Fraction along = Fraction(index, steps) + Fraction(1 - has_several, 2);
    return (axis.start + (axis.end - axis.start) * along) * last;
  }
  Fraction centered = (here + half) / axis.scale - half;
  if (method.transform == "pytorch_half_pixel") return centered * has_several;
  if (method.transform == "half_pixel") return centered;
  return centered + (Fraction(axis.from) - Fraction(axis.to) / axis.scale) * half;
}

// The same in floats, as onnxruntime computes it.
Expr float_source_of(const At& at, const Method& method, const ResizedAxis& axis, const Dim& index) {
  const auto real = [&](const Dim& size) { return at.index(size).to(DataType::Float32); };
  const Expr here = real(index), last = real(axis.from - 1), steps = real(max(axis.to - 1, 1));
  const Expr scale = at.load(axis.floats->scale, {}), has_several = at.less(1, axis.to);
  if (method.transform == "asymmetric") return here / scale;
  if (method.transform == "align_corners") return here * last / steps;
  if (method.transform == "tf_half_pixel_for_nn") return (here + 0.5) / scale;
  if (method.transform == "tf_crop_and_resize") {
    const Expr start = at.load(axis.floats->start, {}), end = at.load(axis.floats->end, {});
    const Expr first = start * last, spread = first + here * (end - start) * last / steps;
    return select(has_several, spread, (start + end) * 0.5 * last);
  }
  const Expr centered = (here + 0.5) / scale - 0.5;
  if (method.transform == "pytorch_half_pixel") return select(has_several, centered, 0.0);
  if (method.transform == "half_pixel") return centered;
  const Expr whole = real(axis.from), to = real(axis.to), unused = 1 - to / (scale * whole);
  return centered + whole * 0.5 * unused;
}

Dim nearest_float_index(const At& at, const Method& method, const ResizedAxis& axis, const Dim& index) {
  const Expr source = float_source_of(at, method, axis, index);
  const bool prefers_floor = method.rounding == "round_prefer_floor",
             prefers_ceil = method.rounding == "round_prefer_ceil";
  const Expr up = apply(Op::Ceil, source - (prefers_floor ? 0.5 : 0)),
             down = apply(Op::Floor, source + (prefers_ceil ? 0.5 : 0));
  const Expr goes_up = method.rounding.empty()
                           ? at.load(axis.floats->scale, {}) < 1
                           : at.number(DataType::Bool, prefers_floor || method.rounding == "ceil" ? 1 : 0);
  return select(goes_up, up, down).to(DataType::Int64).as_index(axis.from);
}

Dim nearest_index(const At& at, const Method& method, const ResizedAxis& axis, const Dim& index) {
  if (axis.floats) return nearest_float_index(at, method, axis, index);
  const Fraction source = source_of(method, axis, index), half(1, 2);
  if (method.rounding == "round_prefer_floor") return (source - half).ceil();
  if (method.rounding == "round_prefer_ceil") return (source + half).floor();
  const bool shrinks = always_less(axis.scale.numerator(), axis.scale.denominator());
  return method.rounding == "ceil" || (method.rounding.empty() && shrinks) ? source.ceil() : source.floor();
}

Expr to_float(const At& at, const Fraction& value, DataType type) {
  const Expr numerator = at.index(value.numerator()).to(type);
  return numerator / at.index(value.denominator()).to(type);
}

// Filters one axis, with a table of weights for each index of the output.
ValueId interpolate(Emitter& g, const Method& method, const ResizedAxis& axis, ValueId x, DataType type) {
  const DataType working = compute_type(type);
  const bool is_cubic = method.mode == "cubic";
  // Antialiasing widens the kernel by as much as the axis shrinks.
  const Fraction width = method.antialiases ? Fraction(max(axis.scale.denominator(), axis.scale.numerator()),
                                                       axis.scale.numerator())
                                            : 1;
  const std::int64_t reach = (width * (is_cubic ? 2 : 1)).ceil().highest(), taps = 2 * reach;
  const auto float_tap = [&](const At& at, const Dim& index, const Dim& tap) {
    const Expr below = apply(Op::Floor, float_source_of(at, method, axis, index)).to(DataType::Int64);
    return below + at.index(tap + 1 - reach);
  };
  const auto exact_tap = [&](const Dim& index, const Dim& tap) {
    return source_of(method, axis, index).floor() + tap + 1 - reach;
  };
  const auto offset_of = [&](const At& at) {
    if (axis.floats) {
      const Expr tap = float_tap(at, at[0], at[1]).to(DataType::Float32);
      return (tap - float_source_of(at, method, axis, at[0])).to(working);
    }
    const Fraction source = source_of(method, axis, at[0]);
    const Fraction past_floor(floor_mod(source.numerator(), source.denominator()), source.denominator());
    return to_float(at, (Fraction(at[1] + 1 - reach) - past_floor) / width, working);
  };

  ValueId weights = g.compute(working, {axis.to, taps}, [&](const At& at) {
    const Expr distance = apply(Op::Abs, offset_of(at));
    const Expr weight =
        is_cubic ? cubic_weight(distance, method.cubic_coefficient) : maximum(1 - distance, 0.0);
    if (!method.excludes_outside) return weight;
    if (!axis.floats) return select(at.inside(Dims{exact_tap(at[0], at[1])}, Dims{axis.from}), weight, 0.0);
    const Expr tap = float_tap(at, at[0], at[1]), is_past_start = tap >= 0;
    return select(is_past_start & (tap < at.index(axis.from)), weight, 0.0);
  });
  if (method.excludes_outside || method.antialiases) {
    const ValueId sums = g.reduce_over(Op::ReduceSum, weights, {1});
    weights = g.compute(working, g.shape(weights), [&](const At& at) {
      const Expr sum = at(sums);
      const Expr share = at(weights) / sum;
      return select(equal(sum, 0.0), 0.0, share);
    });
  }

  Dims shape = g.shape(x);
  shape[axis.number] = axis.to;
  const auto term = [&](const At& at, const Dim& tap) {
    const Dim index = axis.floats ? float_tap(at, at[axis.number], tap).as_index(axis.from)
                                  : clamped({exact_tap(at[axis.number], tap)}, {axis.from})[0];
    const Expr element = at.load(x, part(at.with(axis.number, index), 0, shape.size()));
    return element * at.load(weights, {at[axis.number], tap});
  };
  constexpr std::int64_t kMostUnrolledTaps = 4;
  if (taps > kMostUnrolledTaps) {
    return g.combine(Op::ReduceSum, type, shape, {taps},
                     [&](const At& at) { return term(at, at.position().back()); });
  }
  return g.compute(type, shape, [&](const At& at) {
    Expr sum = term(at, 0);
    for (std::int64_t tap = 1; tap < taps; ++tap) sum = sum + term(at, tap);
    return sum;
  });
}

// As onnxruntime does, a plain linear filter truncates. The nudge keeps a whole number whole, despite
// rounding errors.
Expr to_byte(Expr exact, DataType type, const Method& method) {
  const bool truncates = method.mode == "linear" && !method.antialiases;
  const Expr whole = truncates ? exact * (1 + 1e-6) : apply(Op::Round, exact);
  return is_signed_integer(type) ? clamp(whole, -128.0, 127.0) : clamp(whole, 0.0, 255.0);
}

ValueId resample(Emitter& g, Call& c, const Method& method, std::vector<ResizedAxis> axes) {
  ValueId x = method.mode == "nearest" ? c.input(0) : c.numeric_input(0);
  const DataType type = g.type(x);
  const Dims from = g.shape(x);
  Dims shape = from;
  for (const ResizedAxis& axis : axes) shape[axis.number] = axis.to;
  if (product(shape) == 0) return g.compute(type, shape, {});
  for (const ResizedAxis& axis : axes) {
    if (!g.require(SizeRule::AtLeast, axis.from, min(axis.to, 1)))
      invalid("it cannot enlarge an empty tensor");
    if (axis.floats && method.antialiases)
      unsupported(
          "antialias is not supported with scales or a roi that are not constants; export it with sizes");
  }
  std::erase_if(axes, [](const ResizedAxis& axis) {
    const auto is = [](const Fraction& value, int whole) {
      return value.numerator() == value.denominator() * whole;
    };
    return !axis.floats && axis.from == axis.to && is(axis.scale, 1) && is(axis.start, 0) && is(axis.end, 1);
  });

  if (method.mode == "nearest") {
    x = g.rearrange(x, shape, [&](const At& at) {
      Dims source = at.position();
      for (const ResizedAxis& axis : axes)
        source[axis.number] = nearest_index(at, method, axis, at[axis.number]);
      return clamped(source, from);
    });
  } else if (is_float(type)) {
    for (const ResizedAxis& axis : axes)
      x = interpolate(g, method, axis, x, &axis == &axes.back() ? type : compute_type(type));
  } else {
    if (size_of(type) > 1)
      unsupported("mode '{}' is not supported on {}; cast it to a float first", method.mode, name_of(type));
    x = g.cast(x, DataType::Float32);
    for (const ResizedAxis& axis : axes) x = interpolate(g, method, axis, x, DataType::Float32);
    x = g.each(type, x, [&](Expr exact) { return to_byte(exact, type, method); });
  }
  if (method.transform != "tf_crop_and_resize") return x;
  return g.compute(type, shape, [&](const At& at) {
    Dims numerators, limits;
    Expr is_inside = at.number(DataType::Bool, 1);
    for (const ResizedAxis& axis : axes) {
      if (axis.floats) {
        const Expr source = float_source_of(at, method, axis, at[axis.number]);
        is_inside = is_inside & (source >= 0);
        is_inside = is_inside & (source <= at.index(axis.from - 1).to(DataType::Float32));
        continue;
      }
      const Fraction source = source_of(method, axis, at[axis.number]);
      numerators.push_back(source.numerator());
      limits.push_back((axis.from - 1) * source.denominator() + 1);
    }
    is_inside = is_inside & at.inside(numerators, limits);
    return select(is_inside, at(x), method.outside_value);
  });
}

std::vector<ResizedAxis> unscaled(const Dims& shape, const std::vector<int>& numbers) {
  std::vector<ResizedAxis> axes;
  axes.reserve(numbers.size());
  for (const int number : numbers) axes.push_back({number, shape[number], shape[number]});
  return axes;
}

ValueId as_scalar(Emitter& g, const Fraction& value) {
  return g.compute(DataType::Float32, {},
                   [&](const At& at) { return to_float(at, value, DataType::Float32); });
}

ResizedAxis::Floats& floats_of(Emitter& g, ResizedAxis& axis) {
  if (!axis.floats)
    axis.floats = {as_scalar(g, axis.scale), as_scalar(g, axis.start), as_scalar(g, axis.end)};
  return *axis.floats;
}

// Element k of a list of floats: a constant, or else a Float32 scalar.
std::variant<float, ValueId> element_of(Emitter& g, Call& c, ValueId list, std::size_t k) {
  const auto offset = static_cast<std::int64_t>(k);
  const std::optional<Symbolic> known = c.known().trace({list, offset}).value;
  if (const auto* constant = known ? std::get_if<ir::Scalar>(&*known) : nullptr)
    return static_cast<float>(constant->real);
  return g.compute(DataType::Float32, {}, [&](const At& at) { return at.load_flat(list, offset); });
}

// scale * size + addend, rounded as floats are, and then down.
Dim scaled_size(Emitter& g, Call& c, ValueId scale, const Dim& size, double addend = 0) {
  const ValueId scaled = g.compute(DataType::Int64, {}, [&](const At& at) {
    const Expr factor = at(scale);
    return factor * at.index(size).to(DataType::Float32) + addend;
  });
  return g.at_least(c.data_sizes().read({scaled}), 0);
}

void apply_scales(Emitter& g, Call& c, std::vector<ResizedAxis>& axes, ValueId scales) {
  if (!g.same_size(product(g.shape(scales)), std::ssize(axes)))
    invalid("it has {} scales for {} axes", product(g.shape(scales)).text(), axes.size());
  for (std::size_t k = 0; k < axes.size(); ++k) {
    ResizedAxis& axis = axes[k];
    const auto scale = element_of(g, c, scales, k);
    if (const ValueId* varying = std::get_if<ValueId>(&scale)) {
      axis.to = scaled_size(g, c, floats_of(g, axis).scale = *varying, axis.from);
      continue;
    }
    const float constant = std::get<float>(scale);
    axis.scale = Fraction::of(constant);
    if (axis.scale.numerator().constant() <= 0) invalid("the scale {} is not positive", constant);
    axis.to = (axis.scale * axis.from).floor();
    if (axis.scale.denominator() == 1) continue;
    // A product of floats may fall just short of a whole number.
    const Dim rounded =
        scaled_size(g, c, g.from_reals(DataType::Float32, {}, std::vector<double>{constant}), axis.from);
    if (!is_always_zero(rounded - axis.to)) axis.to = rounded;
  }
}

void apply_sizes(Emitter& g, Call& c, std::vector<ResizedAxis>& axes, const Dims& sizes,
                 std::string_view policy) {
  if (sizes.size() != axes.size()) invalid("it has {} sizes for {} axes", sizes.size(), axes.size());
  for (std::size_t k = 0; k < axes.size(); ++k) {
    axes[k].to = g.at_least(sizes[k], 0);
    axes[k].scale = axes[k].to == axes[k].from ? 1 : Fraction(max(axes[k].to, 1), max(axes[k].from, 1));
  }
  if (policy == "stretch" || axes.empty()) return;
  const bool takes_least = policy == "not_larger";
  const auto is_fixed = [](const ResizedAxis& axis) {
    return axis.from.is_constant() && axis.to.is_constant();
  };
  if (std::ranges::all_of(axes, is_fixed)) {
    const auto [least, most] = std::ranges::minmax(axes, [](const ResizedAxis& a, const ResizedAxis& b) {
      return (a.scale - b.scale).numerator().constant() < 0;
    });
    for (ResizedAxis& axis : axes) {
      axis.scale = takes_least ? least.scale : most.scale;
      axis.to = (axis.scale * axis.from + Fraction(1, 2)).floor();
    }
    return;
  }
  const ValueId scale = g.compute(DataType::Float32, {}, [&](const At& at) {
    std::vector<Expr> scales;
    scales.reserve(axes.size());
    for (const ResizedAxis& axis : axes) scales.push_back(to_float(at, axis.scale, DataType::Float32));
    return fold(takes_least ? Op::Min : Op::Max, scales);
  });
  for (ResizedAxis& axis : axes) {
    const Dim rounded = scaled_size(g, c, floats_of(g, axis).scale = scale, axis.from, 0.5);
    axis.to = takes_least ? min(rounded, axis.to) : rounded;
  }
}

void apply_region(Emitter& g, Call& c, std::vector<ResizedAxis>& axes, ValueId region) {
  if (!g.same_size(product(g.shape(region)), 2 * std::ssize(axes)))
    invalid("its roi has {} entries for {} axes", product(g.shape(region)).text(), axes.size());
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const auto start = element_of(g, c, region, k), end = element_of(g, c, region, k + axes.size());
    if (start.index() == 0) axes[k].start = Fraction::of(std::get<float>(start));
    if (end.index() == 0) axes[k].end = Fraction::of(std::get<float>(end));
    if (!axes[k].floats && start.index() == 0 && end.index() == 0) continue;
    ResizedAxis::Floats& floats = floats_of(g, axes[k]);
    floats.start = start.index() == 0 ? as_scalar(g, axes[k].start) : std::get<ValueId>(start);
    floats.end = end.index() == 0 ? as_scalar(g, axes[k].end) : std::get<ValueId>(end);
  }
}

// Also Resize at opset 10.
Outputs upsample(Emitter& g, Call& c) {
  std::vector<ResizedAxis> axes = unscaled(g.shape(c.input(0)), axis_range(0, g.rank(c.input(0))));
  const auto listed = c.opset() < 9 ? c.required<std::vector<float>>("scales") : std::vector<float>();
  apply_scales(g, c, axes,
               c.opset() < 9 ? g.from_reals(DataType::Float32, {std::ssize(listed)},
                                            std::vector<double>(listed.begin(), listed.end()))
                             : c.float_input(1));
  return resample(g, c, {c.choice("mode", {"nearest", "linear"})}, axes);
}

Method read_method(Call& c) {
  return {c.choice("mode", {"nearest", "linear", "cubic"}),
          c.choice("coordinate_transformation_mode",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                    "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
          c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          c.real("cubic_coeff_a", -0.75F),
          c.real("extrapolation_value", 0),
          c.flag("exclude_outside"),
          c.flag("antialias")};
}

Outputs resize(Emitter& g, Call& c) {
  if (c.opset() < 11) return upsample(g, c);
  const ValueId x = c.input(0);
  const Method method = read_method(c);
  std::vector<ResizedAxis> axes = unscaled(g.shape(x), c.axes(g.rank(x)).value_or(axis_range(0, g.rank(x))));
  const auto is_given = [&](std::size_t k) { return c.has_input(k) && product(g.shape(c.input(k))) != 0; };
  const bool has_region = is_given(1), has_scales = is_given(2), has_sizes = is_given(3);
  const std::string_view policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (has_scales == has_sizes) invalid("it needs either scales or sizes");
  if (has_scales && method.antialiases && !c.is_known(2)) c.known_reals(2);  // which shows how to fix them
  if (has_scales)
    apply_scales(g, c, axes, c.float_input(2));
  else
    apply_sizes(g, c, axes, c.sizes(3), policy);
  if (method.transform == "tf_crop_and_resize" && has_region) apply_region(g, c, axes, c.float_input(1));
  return resample(g, c, method, axes);
}

}  // namespace

Operators resize_operators() {
  static constexpr Operator kOperators[] = {
      {"Resize", 10, resize, "With antialias, known: roi, scales"},
      {"Upsample", 7, upsample},
  };
  return kOperators;
}

}  // namespace tare::onnx
