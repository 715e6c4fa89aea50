#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "onnx/import/operator_table.h"
#include "onnx/proto/model_limits.h"

namespace tare::onnx {
namespace {

constexpr std::string_view kMarker =
    "<!-- The rest is generated: TARE_UPDATE_DOCS=1 build/tests/onnx_test -->\n";

std::string generated_part() {
  std::string text = fmt::format("\n{} operators, each from its first opset up to {}.\n\n",
                                 operator_table().size(), kNewestOpset);
  text += "| Operator | From opset | Notes |\n|---|---|---|\n";
  for (const Operator& row : operator_table()) {
    text += fmt::format("| {} | {} | {} |\n", row.name, std::max(find_operator(row.name, 1)->first_opset, 1),
                        row.note);
  }
  return text;
}

TEST(Docs, ListEveryOperator) {
  std::stringstream page;
  page << std::ifstream(TARE_OPERATORS_PAGE).rdbuf();
  const std::size_t marker = page.str().find(kMarker);
  ASSERT_NE(marker, std::string::npos);
  const std::string current = page.str().substr(0, marker + kMarker.size()) + generated_part();
  if (std::getenv("TARE_UPDATE_DOCS") != nullptr)
    std::ofstream(TARE_OPERATORS_PAGE) << current;
  else
    EXPECT_EQ(page.str(), current) << "run this test with TARE_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace tare::onnx
