#pragma once

#include <vector>

#include "engine/row_program/row_program.h"

namespace lodrt {

// Instructions on any number of rows that have no places yet. An operand's `index` counts in
// `rows`, and each element of a row is written once.
struct Assembly {
  struct Row {
    Space space;
    int index;  // Of the input or the output.
    int64_t width;
    bool rowless = false;
  };

  int AddRow(Row row) {
    rows.push_back(row);
    return static_cast<int>(rows.size()) - 1;
  }

  std::vector<Row> rows;
  std::vector<Instruction> steps;
};

// Gives the temporary rows their places: inside an output or a wider row where that saves a copy,
// and otherwise in scratch memory that is reused after its last reader.
RowProgram Assemble(Assembly assembly, DeviceKind device);

// Reorders work on rows that outgrow the first-level cache. The steps must be coalesced.
void CutIntoSlabs(Assembly& assembly);

}  // namespace lodrt
