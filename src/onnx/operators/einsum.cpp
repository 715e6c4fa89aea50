// Einsum, as a chain of matrix products from left to right.
#include <algorithm>
#include <cctype>

#include "onnx/import/operator_table.h"

namespace tare::onnx {
namespace {

// One character for each axis. The axes under "..." get the characters up to '@', which is the last one's.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// Each once, in order.
template <class Test>
Labels those(const Labels& labels, Test test) {
  Labels chosen;
  for (const char label : labels) {
    if (test(label) && !has(chosen, label)) chosen += label;
  }
  return chosen;
}

Labels parse_labels(std::string text, const std::function<int(int letters)>& hidden_axes) {
  const std::size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  if (!std::ranges::all_of(text,
                           [](unsigned char letter) { return letter < 128 && std::isalpha(letter) != 0; })) {
    invalid("its equation has the malformed term '{}'", text);
  }
  const int hidden = dots == std::string::npos ? 0 : hidden_axes(static_cast<int>(text.size()));
  for (int axis = 0; axis < hidden; ++axis) text.insert(dots, 1, static_cast<char>('@' - axis));
  return text;
}

struct Subscripts {
  ValueId value;
  Labels labels;
};

class Contraction {
 public:
  explicit Contraction(Emitter& g) : g_(g) {}

  void note_sizes(const Subscripts& term) {
    const Dims shape = g_.shape(term.value);
    if (shape.size() != term.labels.size())
      invalid("its equation does not suit an input of shape {}", shape_text(shape));
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      Dim& size = sizes_.try_emplace(term.labels[axis], 1).first->second;
      size = g_.broadcast({size}, {shape[axis]}).front();
    }
  }

  // The term with these axes, summed over its others. A repeated label takes the diagonal.
  ValueId arrange(const Subscripts& term, const Labels& labels) const {
    const Labels summed = those(term.labels, [&](char label) { return !has(labels, label); });
    return g_.combine(Op::ReduceSum, g_.type(term.value), sizes(labels), sizes(summed),
                      [&](const At& at) { return load(at, labels + summed, term); });
  }

  Subscripts multiply(const Subscripts& a, const Subscripts& b, const Labels& needed) const {
    const Labels batch =
        those(a.labels, [&](char label) { return has(b.labels, label) && has(needed, label); });
    const Labels inner =
        those(a.labels, [&](char label) { return has(b.labels, label) && !has(needed, label); });
    const Labels rows =
        those(a.labels, [&](char label) { return !has(b.labels, label) && has(needed, label); });
    const Labels columns =
        those(b.labels, [&](char label) { return !has(a.labels, label) && has(needed, label); });
    const Labels result = batch + rows + columns;
    const Subscripts left{arrange(a, batch + rows + inner), batch + rows + inner};
    const Subscripts right{arrange(b, batch + inner + columns), batch + inner + columns};
    if (inner.empty()) {
      const Formula outer = [&](const At& at) {
        const Expr first = load(at, result, left);
        return first * load(at, result, right);
      };
      return {g_.compute(g_.type(a.value), sizes(result), outer), result};
    }
    const Dim depth = product(sizes(inner));
    const ValueId first = g_.reshaped(left.value, joined(sizes(batch), {product(sizes(rows)), depth}));
    const ValueId second = g_.reshaped(right.value, joined(sizes(batch), {depth, product(sizes(columns))}));
    return {g_.reshaped(g_.matrix_product(first, second), sizes(result)), result};
  }

 private:
  Dims sizes(const Labels& labels) const {
    Dims shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  static Expr load(const At& at, const Labels& axes, const Subscripts& term) {
    Dims position;
    for (const char label : term.labels) position.push_back(at[axes.find(label)]);
    return at.broadcast(term.value, position);
  }

  Emitter& g_;
  std::map<char, Dim> sizes_;
};

// `used` has every input's labels.
Labels result_labels(const std::optional<std::string>& stated, const Labels& used) {
  Labels hidden = those(used, [](char label) { return label <= '@'; });
  if (!stated) {
    Labels labels =
        those(used, [&](char label) { return label <= '@' || std::ranges::count(used, label) == 1; });
    std::ranges::sort(labels);
    return labels;
  }
  Labels labels = parse_labels(*stated, [&](int) { return static_cast<int>(hidden.size()); });
  if (labels != those(labels, [&](char label) { return has(used, label); })) {
    invalid("its result '{}' repeats a letter, or has one that no input has", *stated);
  }
  return labels;
}

Outputs einsum(Emitter& g, Call& c) {
  std::string equation = c.required<std::string>("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ",";
  const std::size_t count = c.all_inputs().size();
  if (std::ranges::count(rest, ',') != count)
    invalid("the equation '{}' does not suit {} inputs", equation, count);

  Contraction contraction(g);
  std::vector<Subscripts> terms;
  Labels used;
  for (std::size_t k = 0; k < count; ++k) {
    const ValueId value = c.input_of(k, g.type(c.numeric_input(0)));
    const std::size_t comma = rest.find(',');
    terms.push_back(
        {value, parse_labels(rest.substr(0, comma), [&](int letters) { return g.rank(value) - letters; })});
    rest.erase(0, comma + 1);
    contraction.note_sizes(terms.back());
    used += terms.back().labels;
  }
  const Labels result = result_labels(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), used);

  Subscripts total = terms.front();
  used.erase(0, total.labels.size());
  for (std::size_t k = 1; k < count; ++k) {
    used.erase(0, terms[k].labels.size());
    total = contraction.multiply(total, terms[k], result + used);
  }
  return contraction.arrange(total, result);
}

}  // namespace

Operators einsum_operators() {
  static constexpr Operator kOperators[] = {
      {"Einsum", 12, einsum},
  };
  return kOperators;
}

}  // namespace tare::onnx
