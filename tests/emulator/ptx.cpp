#include "emulator/ptx.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <deque>
#include <optional>

namespace emulator {
namespace {

bool is_word_character(char c) {
  return std::isalnum(c) != 0 || std::string_view("_$%.:").find(c) != std::string_view::npos;
}

std::vector<std::string_view> split_into_tokens(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t end = at + 1;
    if (text.substr(at, 2) == "//") {
      end = text.find('\n', at);
    } else if (std::isspace(text[at]) == 0) {
      while (is_word_character(text[at]) && end < text.size() && is_word_character(text[end])) ++end;
      tokens.push_back(text.substr(at, end - at));
    }
    at = end;
  }
  return tokens;
}

std::uint64_t number_of(std::string_view token) {
  const bool is_float = token.size() > 2 && token[0] == '0' && std::strchr("fFdD", token[1]) != nullptr;
  return std::stoull(std::string(token.substr(is_float ? 2 : 0)), nullptr, is_float ? 16 : 0);
}

std::size_t place(std::size_t& end, std::size_t bytes, std::size_t alignment) {
  end = (end + alignment - 1) / alignment * alignment + bytes;
  return end - bytes;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(split_into_tokens(text)) {}

  Module parse() {
    while (at_ < tokens_.size()) {
      const std::string_view word = next();
      if (word == ".entry" || word == ".func") function(word == ".entry");
      if (word == ".shared" || word == ".global" || word == ".const") variable(word, scopes_.front());
    }
    for (const auto& [statement, scope, label] : jumps_)
      module_.statements[statement].target = find(scope, label)->number;
    for (const PendingCall& call : calls_) link(call);
    module_.static_shared_bytes = (module_.shared_end - kSharedStart + dynamic_alignment_ - 1) /
                                  dynamic_alignment_ * dynamic_alignment_;
    for (const int dynamic : dynamic_shared_)
      module_.constants[dynamic] = place(module_.shared_end, 0, dynamic_alignment_);
    return std::move(module_);
  }

 private:
  struct Name {
    int number = -1;  // a register, or a label's statement
    Variable variable;
  };
  struct Scope {
    Scope* parent = nullptr;
    std::map<std::string, Name, std::less<>> names;
  };
  struct Function {
    int start = 0;
    std::vector<Variable> results, parameters;
  };
  struct PendingCall {
    int statement = 0;
    std::string_view callee;
    std::vector<Variable> results, arguments;
  };

  std::string_view peek() const { return tokens_.at(at_); }
  std::string_view next() { return tokens_.at(at_++); }
  bool take(std::string_view token) { return peek() == token && !next().empty(); }

  static const Name* find_or_null(const Scope* scope, std::string_view name) {
    for (; scope != nullptr; scope = scope->parent) {
      if (const auto found = scope->names.find(name); found != scope->names.end()) return &found->second;
    }
    return nullptr;
  }
  static const Name* find(const Scope* scope, std::string_view name) {
    if (const Name* found = find_or_null(scope, name)) return found;
    throw Fault("'" + std::string(name) + "' is not declared");
  }

  int constant(std::uint64_t value) {
    const auto [known, is_new] = numbers_.try_emplace(value, module_.registers);
    if (is_new) module_.constants[module_.registers++] = value;
    return known->second;
  }

  std::uint64_t signed_number() { return take("-") ? -number_of(next()) : number_of(next()); }

  Variable variable(std::string_view space, Scope& scope) {
    std::size_t element = 1, alignment = 1, count = 1;
    while (peek().starts_with('.')) {
      const std::string_view word = next();
      if (word == ".align") alignment = number_of(next());
      element = std::max(element, bytes_of(word.substr(1)));
    }
    Name& name = scope.names[std::string(next())];
    if (take("[")) count = peek() == "]" ? 0 : number_of(next()), next();
    if (count == 0) {
      dynamic_alignment_ = std::max(dynamic_alignment_, alignment);
      return dynamic_shared_.push_back(name.number = module_.registers++), Variable{};
    }

    const std::size_t bytes = element * count;
    const auto after = [&](std::size_t& end) { return place(end, bytes, std::max(alignment, element)); };
    std::uint64_t address = 0;
    if (space == ".shared") {
      address = after(module_.shared_end);
    } else if (space == "kernel parameter") {
      address = kParameterTag | after(module_.parameter_bytes);
    } else if (space == ".local" || space == ".param") {
      address = kLocalTag | after(module_.local_bytes);
    } else {
      std::size_t end = module_.data.size(), offset = after(end);
      address = kModuleTag | offset;
      module_.data.resize(end);
      for (; take("=") || take(","); offset += element) {
        take("{");
        const std::uint64_t value = signed_number();
        std::memcpy(&module_.data.at(offset), &value, element);
      }
    }
    name = {constant(address), {address, bytes}};
    return name.variable;
  }

  std::vector<Variable> parameter_list(std::string_view space, Scope& scope) {
    std::vector<Variable> list;
    if (!take("(")) return list;
    while (!take(")")) list.push_back(variable(space, scope)), take(",");
    return list;
  }

  void function(bool is_entry) {
    Scope& scope = scopes_.emplace_back(&scopes_.front());
    Function function{static_cast<int>(module_.statements.size()), parameter_list(".param", scope)};
    const std::string_view name = next();
    function.parameters = parameter_list(is_entry ? "kernel parameter" : ".param", scope);
    while (!take("{")) {
      if (take(";")) return;
      if (next() == ".maxntid") module_.most_threads = number_of(next());
    }
    if (is_entry) module_.start = function.start, module_.parameters = function.parameters;
    functions_[name] = function;
    block(scope);
    module_.statements.push_back({.name = "ret"});
  }

  void declare_registers(Scope& scope) {
    while (peek().starts_with('.')) next();
    for (; !take(";"); take(",")) {
      const std::string name(next());
      if (!take("<")) {
        scope.names[name].number = module_.registers++;
        continue;
      }
      for (std::uint64_t i = number_of(next()); i-- > 0;)
        scope.names[name + std::to_string(i)].number = module_.registers++;
      next();
    }
  }

  void block(Scope& scope) {
    while (!take("}")) {
      if (take("{")) {
        block(scopes_.emplace_back(&scope));
      } else if (peek().starts_with(".reg")) {
        declare_registers(scope);
      } else if (peek() == ".shared" || peek() == ".local" || peek() == ".param") {
        variable(next(), scope);
      } else if (take(".pragma")) {
        while (!take(";")) next();
      } else if (peek().ends_with(':')) {
        const std::string_view label = next();
        scope.names[std::string(label.substr(0, label.size() - 1))].number = module_.statements.size();
      } else if (!take(";")) {
        statement(scope);
      }
    }
  }

  int value(const Scope& scope) {
    if (peek() == "-" || std::isdigit(peek()[0]) != 0) return constant(signed_number());
    const std::string_view token = next();
    if (const Name* name = find_or_null(&scope, token)) return name->number;
    if (token == "WARP_SZ") return constant(32);
    const auto [special, is_new] = module_.special_registers.try_emplace(std::string(token));
    return is_new ? special->second = module_.registers++ : special->second;
  }

  Operand operand(const Scope& scope) {
    Operand result;
    for (int depth = 0; depth > 0 || (peek() != "," && peek() != ";");) {
      if (take("[") || take("{")) {
        ++depth;
      } else if (take("]") || take("}")) {
        --depth;
      } else if (take("+")) {
        result.offset = signed_number();
      } else if (take("!")) {
        result.is_negated = true;
      } else if (!take(",") && !take("|")) {
        result.registers.push_back(value(scope));
      }
    }
    return result;
  }

  std::vector<Variable> argument_list(const Scope& scope) {
    std::vector<Variable> list;
    if (!take("(")) return list;
    while (!take(")")) list.push_back(find(&scope, next())->variable), take(",");
    return take(","), list;
  }

  void statement(const Scope& scope) {
    const auto start = peek().begin();
    const int number = module_.statements.size();
    Statement result;
    if (take("@")) result.runs_if = !take("!"), result.guard = value(scope);
    for (std::string_view rest = next(); !rest.empty();) {
      const std::size_t dot = std::min(rest.find('.'), rest.size());
      (result.name.empty() ? result.name : result.modifiers.emplace_back()) = rest.substr(0, dot);
      rest.remove_prefix(std::min(dot + 1, rest.size()));
    }
    if (result.name == "bra") jumps_.emplace_back(number, &scope, next());
    if (result.name == "call") {
      PendingCall& call =
          calls_.emplace_back(PendingCall{.statement = number, .results = argument_list(scope)});
      call.callee = next(), take(",");
      call.arguments = argument_list(scope);
    }
    for (; peek() != ";"; take(",")) result.operands.push_back(operand(scope));
    result.text.assign(start, peek().begin());
    module_.statements.push_back(std::move(result));
  }

  void link(const PendingCall& pending) {
    const Function& callee = functions_.at(pending.callee);
    module_.statements[pending.statement].target = callee.start;
    Call& call = module_.calls[pending.statement];
    for (std::size_t i = 0; i < pending.arguments.size(); ++i)
      call.arguments.emplace_back(pending.arguments[i], callee.parameters.at(i));
    for (std::size_t i = 0; i < pending.results.size(); ++i)
      call.results.emplace_back(callee.results.at(i), pending.results[i]);
  }

  std::vector<std::string_view> tokens_;
  std::size_t at_ = 0;
  Module module_;
  std::deque<Scope> scopes_{1};
  std::map<std::uint64_t, int> numbers_;
  std::map<std::string_view, Function> functions_;
  std::vector<std::tuple<int, const Scope*, std::string_view>> jumps_;
  std::vector<PendingCall> calls_;
  std::vector<int> dynamic_shared_;
  std::size_t dynamic_alignment_ = 16;
};

}  // namespace

bool Statement::has(std::string_view modifier) const {
  return std::ranges::find(modifiers, modifier) != modifiers.end();
}

int Statement::at(std::size_t operand, std::size_t element) const {
  return operands.at(operand).registers.at(element);
}

std::size_t bytes_of(std::string_view type) {
  if (type == "f16x2" || type == "bf16x2" || type == "tf32") return 4;
  if (type == "bf16") return 2;
  if (type.size() < 2 || std::strchr("busf", type[0]) == nullptr) return 0;
  type.remove_prefix(1);
  return type == "8" ? 1 : type == "16" ? 2 : type == "32" ? 4 : type == "64" ? 8 : 0;
}

Module parse_ptx(std::string_view text) { return Parser(text).parse(); }

}  // namespace emulator
