#include "onnx/shapes/size_formula.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "onnx/proto/errors.h"

namespace tare::onnx {
namespace {

constexpr std::size_t kLongestFormula = 200, kMostDigits = 12;

bool is_digit(char letter) { return std::isdigit(static_cast<unsigned char>(letter)) != 0; }
bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}
bool is_number(const std::string& token) { return is_digit(token.front()); }
bool is_name(const std::string& token) { return is_in_word(token.front()) && !is_number(token); }

// 0 for what is no operator.
int precedence(std::string_view token) {
  if (token == "+" || token == "-") return 1;
  return token == "*" || token == "//" || token == "%" ? 2 : 0;
}

std::vector<std::string> split(std::string_view text) {
  std::vector<std::string> tokens;
  while (!text.empty()) {
    const std::size_t word = std::ranges::find_if_not(text, is_in_word) - text.begin();
    const std::size_t length = word > 0 ? word : text.starts_with("//") ? 2 : 1;
    if (text.front() != ' ') tokens.emplace_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return tokens;
}

Dim apply(std::string_view op, const Dim& left, const Dim& right) {
  if (op == "+") return left + right;
  if (op == "-") return left - right;
  if (op == "*") return left * right;
  if (right.lowest() < 1)
    invalid("a dimension's formula divides by {}, which may be 0 or less", right.text());
  return op == "%" ? floor_mod(left, right) : floor_div(left, right);
}

}  // namespace

std::optional<SizeFormula> SizeFormula::parse(std::string_view text) {
  if (text.size() > kLongestFormula) return std::nullopt;
  SizeFormula formula;
  std::vector<std::string> waiting;
  const auto release = [&](int least_precedence) {
    for (; !waiting.empty() && precedence(waiting.back()) >= least_precedence; waiting.pop_back())
      formula.postfix_.push_back(waiting.back());
  };
  bool wants_operand = true;
  for (const std::string& token : split(text)) {
    const bool is_integer = token.size() <= kMostDigits && std::ranges::all_of(token, is_digit);
    if (wants_operand && token == "(") {
      waiting.push_back(token);
    } else if (wants_operand && (is_name(token) || is_integer)) {
      formula.postfix_.push_back(token);
      wants_operand = false;
    } else if (!wants_operand && precedence(token) > 0) {
      release(precedence(token));
      waiting.push_back(token);
      wants_operand = true;
    } else {
      release(1);
      if (wants_operand || token != ")" || waiting.empty()) return std::nullopt;
      waiting.pop_back();
    }
  }
  release(1);
  if (wants_operand || !waiting.empty() || formula.postfix_.size() == 1 || formula.names().empty())
    return std::nullopt;
  return formula;
}

std::vector<std::string> SizeFormula::names() const {
  std::vector<std::string> names;
  std::ranges::copy_if(postfix_, std::back_inserter(names), is_name);
  return names;
}

bool SizeFormula::has_number() const { return std::ranges::any_of(postfix_, is_number); }

Dim SizeFormula::evaluate(const std::function<Dim(const std::string&)>& size_of_name) const {
  Dims stack;
  for (const std::string& token : postfix_) {
    if (precedence(token) == 0) {
      stack.push_back(is_number(token) ? Dim(std::stoll(token)) : size_of_name(token));
      continue;
    }
    const Dim right = stack.back();
    stack.pop_back();
    stack.back() = apply(token, stack.back(), right);
  }
  return stack.back();
}

}  // namespace tare::onnx
