// A warp's scores lie in tiles of 8 queries by 8 keys. Loaded from rows, what is added to one tile would come
// from eight cache lines, and by single elements if a row's length is odd.
#pragma once

#include <vector>

#include "ir/core/graph_builder.h"

namespace tare::targets::cuda {

class ScoreTables {
 public:
  // `nodes` are all that may read a table.
  ScoreTables(ir::GraphBuilder& builder, const std::vector<ir::Node>& nodes);

  // Has the score load each bias or mask from a copy in such tiles, where it is a constant or is read often
  // enough. Equal loads share their copy.
  void tile_loads(ir::Node& attention);

 private:
  bool is_worth_tiling(const ir::Instr& load, const Dims& shape, const ir::Node& attention) const;
  ir::ValueId tiled_copy(const ir::Instr& load, const Dims& shape);

  struct Table {
    ir::Instr load;
    Dims shape;
    ir::ValueId copy;
  };

  ir::GraphBuilder& builder_;
  std::vector<int> readers_;  // how many Attentions read each value
  std::vector<Table> tables_;
};

}  // namespace tare::targets::cuda
