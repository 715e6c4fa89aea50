#include <algorithm>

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
};

// The input's coordinate for an index of the output.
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

Dim nearest_index(const Method& method, const ResizedAxis& axis, const Dim& index) {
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
  const auto tap_index = [&](const Dim& index, const Dim& tap) {
    return source_of(method, axis, index).floor() + tap + 1 - reach;
  };

  ValueId weights = g.compute(working, {axis.to, taps}, [&](const At& at) {
    const Fraction source = source_of(method, axis, at[0]);
    const Fraction past_floor(floor_mod(source.numerator(), source.denominator()), source.denominator());
    const Expr distance =
        apply(Op::Abs, to_float(at, (Fraction(at[1] + 1 - reach) - past_floor) / width, working));
    const Expr weight =
        is_cubic ? cubic_weight(distance, method.cubic_coefficient) : maximum(1 - distance, 0.0);
    if (!method.excludes_outside) return weight;
    return select(at.inside(Dims{tap_index(at[0], at[1])}, Dims{axis.from}), weight, 0.0);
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
    const Dim index = min(max(tap_index(at[axis.number], tap), 0), axis.from - 1);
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
  if (product(from) == 0) invalid("it cannot enlarge an empty tensor");
  std::erase_if(axes, [](const ResizedAxis& axis) {
    const auto is = [](const Fraction& value, int whole) {
      return value.numerator() == value.denominator() * whole;
    };
    return axis.from == axis.to && is(axis.scale, 1) && is(axis.start, 0) && is(axis.end, 1);
  });

  if (method.mode == "nearest") {
    x = g.rearrange(x, shape, [&](const At& at) {
      Dims source = at.position();
      for (const ResizedAxis& axis : axes) source[axis.number] = nearest_index(method, axis, at[axis.number]);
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
    for (const ResizedAxis& axis : axes) {
      const Fraction source = source_of(method, axis, at[axis.number]);
      numerators.push_back(source.numerator());
      limits.push_back((axis.from - 1) * source.denominator() + 1);
    }
    const Expr is_inside = at.inside(numerators, limits);
    return select(is_inside, at(x), method.outside_value);
  });
}

std::vector<ResizedAxis> unscaled(const Dims& shape, const std::vector<int>& numbers) {
  std::vector<ResizedAxis> axes;
  axes.reserve(numbers.size());
  for (const int number : numbers) axes.push_back({number, shape[number], shape[number]});
  return axes;
}

void apply_scales(std::vector<ResizedAxis>& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size()) invalid("it has {} scales for {} axes", scales.size(), axes.size());
  for (std::size_t k = 0; k < axes.size(); ++k) {
    axes[k].scale = Fraction::of(static_cast<float>(scales[k]));
    if (axes[k].scale.numerator().constant() <= 0) invalid("the scale {} is not positive", scales[k]);
    axes[k].to = (axes[k].scale * axes[k].from).floor();
  }
}

void apply_sizes(std::vector<ResizedAxis>& axes, const Dims& sizes, std::string_view policy) {
  if (sizes.size() != axes.size()) invalid("it has {} sizes for {} axes", sizes.size(), axes.size());
  for (std::size_t k = 0; k < axes.size(); ++k) {
    if (sizes[k].lowest() < 0) invalid("the size {} is negative", sizes[k].text());
    axes[k].to = sizes[k];
    axes[k].scale = {sizes[k], max(axes[k].from, 1)};
  }
  if (policy == "stretch" || axes.empty()) return;
  const auto [least, most] = std::ranges::minmax(axes, [](const ResizedAxis& a, const ResizedAxis& b) {
    return (a.scale - b.scale).numerator().constant() < 0;
  });
  for (ResizedAxis& axis : axes) {
    axis.scale = policy == "not_larger" ? least.scale : most.scale;
    axis.to = (axis.scale * axis.from + Fraction(1, 2)).floor();
  }
}

// Also Resize at opset 10.
Outputs upsample(Emitter& g, Call& c) {
  std::vector<ResizedAxis> axes = unscaled(g.shape(c.input(0)), axis_range(0, g.rank(c.input(0))));
  const auto listed = c.opset() < 9 ? c.required<std::vector<float>>("scales") : std::vector<float>();
  apply_scales(axes, c.opset() < 9 ? std::vector<double>(listed.begin(), listed.end()) : c.known_reals(1));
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
  if (has_scales)
    apply_scales(axes, c.known_reals(2));
  else
    apply_sizes(axes, c.known_dims(3), policy);

  const bool crops = method.transform == "tf_crop_and_resize";
  if (crops && has_region) {
    const std::vector<double> region = c.known_reals(1);
    if (region.size() != 2 * axes.size())
      invalid("its roi has {} entries for {} axes", region.size(), axes.size());
    for (std::size_t k = 0; k < axes.size(); ++k) {
      axes[k].start = Fraction::of(static_cast<float>(region[k]));
      axes[k].end = Fraction::of(static_cast<float>(region[k + axes.size()]));
    }
  }
  for (const ResizedAxis& axis : axes) {
    // PyTorch, onnxruntime and ONNX's text space the samples by the whole size. Opset 19 brings in the
    // fractional one, which ONNX's own cases for it use instead.
    const bool is_ambiguous = crops || (method.transform == "align_corners" && c.opset() >= 19);
    if (is_ambiguous && (axis.scale * axis.from).denominator() != 1) {
      unsupported(
          "'{}' is ambiguous where a scale gives axis {} a fractional size; export it with sizes, not "
          "scales{}",
          method.transform, axis.number, crops ? "" : ", or at opset 18 or earlier");
    }
  }
  return resample(g, c, method, axes);
}

}  // namespace

Operators resize_operators() {
  static constexpr Operator kOperators[] = {
      {"Resize", 10, resize,
       "Known: roi, scales, sizes. With align_corners from opset 19, scales must give whole sizes"},
      {"Upsample", 7, upsample, "Known: scales"},
  };
  return kOperators;
}

}  // namespace tare::onnx
