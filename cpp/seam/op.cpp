#include "seam/op.h"

namespace mg {
namespace {

std::vector<const Op*>& registry() {
  static std::vector<const Op*> ops;
  return ops;
}

}  // namespace

Op::Op(const Declaration& declared, Run run, std::span<const ParameterType> types, ParameterType result, int number)
    : declaration(declared), result(result), number(number), run_(run) {
  for (const ParameterType type : types) parameters.push_back({type});
  std::string& signature = declaration.signature;
  name = signature.substr(0, signature.find('('));
  size_t count = 0;
  for (size_t start = name.size() + 1, end; start < signature.size(); start = end + 2) {
    end = signature.find_first_of(",)", start);
    const std::string_view text = std::string_view(signature).substr(start, end - start);
    if (text == "*") continue;
    check(count < parameters.size(), "the signature of ", name, " names too many parameters");
    Parameter& parameter = parameters[count++];
    const std::string_view rest = text.substr(text.starts_with('*'));
    parameter.name = rest.substr(0, rest.find_first_of("?="));
    parameter.takes_none |= text.ends_with('?') || text.ends_with("=None");
  }
  check(count == parameters.size(), "the signature of ", name, " names too few parameters");
  std::erase(signature, '?');
  registry().push_back(this);
}

Op::~Op() = default;

const std::vector<const Op*>& Op::all() { return registry(); }

Value Op::dispatch(Arguments arguments) const {
  Interceptor* const next = interceptor;
  if (!next) return run(arguments);
  const InterceptorScope rest(next->below);
  return next->call(*this, arguments);
}

}  // namespace mg
