#include "support/tensors.h"

#include <cmath>
#include <random>

namespace tare::testing {

using namespace ir;

std::int64_t size_at(const Dim& dim, const Symbols& symbols) {
  return dim.evaluate([&](const Atom& symbol) { return symbols.at(symbol.id); });
}

Bytes random_elements(DataType type, std::int64_t count, unsigned seed, double scale) {
  std::mt19937 random(seed);
  std::vector<std::byte> bytes(count * size_of(type));
  for (std::size_t at = 0; at < bytes.size(); at += size_of(type)) {
    const auto draw = static_cast<std::int64_t>(random());
    const double real = (static_cast<double>(draw) / 0x1p31 - 1) * scale;
    write_scalar(&bytes[at], type, {real, type == DataType::Bool ? draw % 3 : draw % 41 - 20});
  }
  return Bytes(std::move(bytes));
}

std::vector<Bytes> random_inputs(const Graph& graph, const Symbols& symbols) {
  std::vector<Bytes> inputs;
  inputs.reserve(graph.inputs.size());
  for (const ValueId id : graph.inputs) {
    inputs.push_back(random_elements(graph[id].type, size_at(graph[id].count(), symbols), 1000 + id));
  }
  return inputs;
}

::testing::AssertionResult elements_match(std::span<const std::byte> actual, const Bytes& expected,
                                          DataType type, double tolerance) {
  if (actual.size() != expected.size()) return ::testing::AssertionFailure() << "the sizes differ";
  const std::size_t size = size_of(type), count = actual.size() / size;
  double squares = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const double value = read_scalar(expected.data() + i * size, type).real;
    if (std::isfinite(value)) squares += value * value;
  }
  const double typical = std::sqrt(squares / static_cast<double>(count));
  std::size_t wrong = 0;
  std::string examples;
  for (std::size_t i = 0; i < count; ++i) {
    const Scalar got = read_scalar(&actual[i * size], type),
                 wanted = read_scalar(expected.data() + i * size, type);
    const bool is_close =
        std::isfinite(wanted.real)
            ? std::fabs(got.real - wanted.real) <= tolerance * (std::fabs(wanted.real) + typical)
            : got.real == wanted.real || (std::isnan(got.real) && std::isnan(wanted.real));
    if ((is_close && got.integer == wanted.integer) || ++wrong > 4) continue;
    examples += is_float(type) ? fmt::format(" [{}] {:.6} for {:.6};", i, got.real, wanted.real)
                               : fmt::format(" [{}] {} for {};", i, got.integer, wanted.integer);
  }
  if (wrong == 0) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << wrong << " of " << count << " elements differ:" << examples;
}

ValueId Net::input(const Dims& shape, DataType element) {
  return build.input(fmt::format("x{}", graph.inputs.size()), element, shape);
}

ValueId Net::weights(const Dims& shape, double scale) {
  return build.constant("w", type, shape,
                        random_elements(type, product(shape).constant(), graph.values.size(), scale));
}

ValueId Net::scalar(double value) {
  return build.map(type, {}, [&](BodyBuilder& body, const Dims&) { return body.number(type, value); });
}

Net& Net::output(ValueId value) {
  build.output(fmt::format("y{}", graph.outputs.size()), value);
  return *this;
}

ValueId Net::unary(Op op, ValueId a) {
  return build.map(build.type(a), build.shape(a),
                   [&](BodyBuilder& body, const Dims& at) { return body.apply(op, body.load(a, at)); });
}

ValueId Net::binary(Op op, ValueId a, ValueId b) {
  const DataType result = is_comparison(op) ? DataType::Bool : build.type(a);
  return build.map(result, build.broadcast(build.shape(a), build.shape(b)),
                   [&](BodyBuilder& body, const Dims& at) {
                     const Ref left = body.load_broadcast(a, at);
                     return body.apply(op, left, body.load_broadcast(b, at));
                   });
}

ValueId Net::linear(ValueId a, std::int64_t columns) {
  const std::int64_t depth = build.shape(a).back().constant();
  const ValueId sums = build.matmul(a, weights({depth, columns}, 2 / std::sqrt(depth)));
  return binary(Op::Add, sums, weights({columns}, 0.3));
}

ValueId Net::conv(ValueId image, std::int64_t outputs, std::int64_t window, std::int64_t stride,
                  std::int64_t pad, std::int64_t groups, std::int64_t dilation) {
  const std::size_t spatial = build.shape(image).size() - 2;
  Dims filter{outputs, floor_div(build.shape(image)[1], groups)}, bias{outputs};
  filter.resize(spatial + 2, window);
  bias.resize(spatial + 1, 1);
  const double scale = 2 / std::sqrt(product(filter).constant() / outputs);
  const ValueId sums = build.conv(image, weights(filter, scale),
                                  {groups, std::vector(spatial, stride), std::vector(spatial, dilation),
                                   Dims(spatial, pad), Dims(spatial, pad)});
  return binary(Op::Add, sums, weights(bias, 0.3));
}

ValueId Net::batch_norm(ValueId image) {
  const Dims channels{build.shape(image)[1], 1, 1};
  const ValueId scaled = binary(Op::Mul, image, weights(channels, 1.5));
  return binary(Op::Add, scaled, weights(channels, 0.3));
}

ValueId Net::max_pool(ValueId image) {
  const Dims from = build.shape(image);
  const Dims shape{from[0], from[1], ceil_div(from[2], 2), ceil_div(from[3], 2)};
  return build.reduce(Op::ReduceMax, type, shape, {3, 3}, [&](BodyBuilder& body, const Dims& at) {
    const auto clamped = [&](int axis) {
      return max(min(2 * at[axis] + at[axis + 2] - 1, from[axis] - 1), 0);
    };
    return body.load(image, Dims{at[0], at[1], clamped(2), clamped(3)});
  });
}

ValueId Net::concat(ValueId a, ValueId b, int axis) {
  Dims shape = build.shape(a);
  const Dim first = shape[axis], second = build.shape(b)[axis];
  shape[axis] += second;
  return build.map(type, shape, [&](BodyBuilder& body, const Dims& at) {
    Dims in_a = at, in_b = at;
    in_a[axis] = floor_mod(at[axis], first);
    in_b[axis] = floor_mod(at[axis] - first, second);
    const Ref is_first = body.index_less(at[axis], first), from_a = body.load(a, in_a);
    return body.select(is_first, from_a, body.load(b, in_b));
  });
}

ValueId Net::slice(ValueId a, int axis, const Dim& first, const Dim& count, std::int64_t step) {
  Dims shape = build.shape(a);
  shape[axis] = count;
  return build.map(type, shape, [&](BodyBuilder& body, Dims at) {
    at[axis] = at[axis] * step + first;
    return body.load(a, at);
  });
}

ValueId Net::layer_norm(ValueId a) {
  const Dim width = build.shape(a).back();
  const auto mean = [&](ValueId value) {
    const int last = static_cast<int>(build.shape(a).size()) - 1;
    const ValueId sum = build.reduce_axes(Op::ReduceSum, compute_type(type), value, {last});
    return binary(Op::Div, sum, scalar(static_cast<double>(width.constant())));
  };
  const ValueId centred = binary(Op::Sub, a, mean(a));
  const ValueId variance = mean(binary(Op::Mul, centred, centred));
  const ValueId normal = binary(Op::Div, centred, unary(Op::Sqrt, binary(Op::Add, variance, scalar(1e-5))));
  const ValueId scaled = binary(Op::Mul, normal, weights({width}));
  return binary(Op::Add, scaled, weights({width}));
}

ValueId Net::mask(const Dims& shape, double masked) {
  const ValueId flags = input(shape, DataType::Bool);
  return build.map(DataType::Float32, shape, [&](BodyBuilder& body, const Dims& at) {
    const Ref flag = body.load(flags, at), zero = body.number(type, 0);
    return body.select(flag, zero, body.number(type, masked));
  });
}

ValueId Net::attention(ValueId q, ValueId k, ValueId v, std::int64_t heads, ValueId bias, bool zeroes_nan) {
  const auto split = [&](ValueId value, const std::vector<int>& order) {
    const Dims shape = build.shape(value);
    return build.transpose(build.reshape(value, {shape[0], shape[1], heads, floor_div(shape[2], heads)}),
                           order);
  };
  const ValueId queries = binary(Op::Mul, split(q, {0, 2, 1, 3}), scalar(0.5));
  ValueId scores = build.matmul(queries, split(k, {0, 2, 3, 1}));
  if (bias != kNoValue) {
    scores = build.map(DataType::Float32, build.shape(scores), [&](BodyBuilder& body, const Dims& at) {
      const Ref score = body.load(scores, at);
      return body.apply(Op::Add, score, body.load_broadcast(bias, at));
    });
  }
  const ValueId shares = build.softmax(scores, 3, 4);
  const ValueId cleaned = build.map(type, build.shape(shares), [&](BodyBuilder& body, const Dims& at) {
    const Ref share = body.load(shares, at), is_number = body.apply(Op::Equal, share, share);
    return zeroes_nan ? body.select(is_number, share, body.number(type, 0)) : share;
  });
  const ValueId mixed = build.transpose(build.matmul(cleaned, split(v, {0, 2, 1, 3})), {0, 2, 1, 3});
  return build.reshape(mixed, {build.shape(q)[0], build.shape(q)[1], build.shape(v)[2]});
}

}  // namespace tare::testing
