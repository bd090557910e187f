#pragma once

#include <vector>

#include "engine/row_program/row_program.h"

namespace lodrt {

// Takes instructions on any number of temporary rows, each element of which is written once, and
// gives those rows their places: inside an output or a wider row where that saves a copy, and
// otherwise in scratch memory that is reused after its last reader.
class Assembler {
 public:
  // Elements of a row, from `offset` on.
  struct Slice {
    int row;
    int64_t offset = 0;
    bool repeats = false;

    Slice At(int64_t start, bool repeated = false) const { return {row, offset + start, repeated}; }
  };

  Slice Input(int index, const VarType& type);
  Slice Output(int index, int64_t width);
  Slice Temporary(int64_t width);

  void Emit(Opcode opcode, int64_t width, Slice out, Slice a, Slice b);
  void Emit(Opcode opcode, int64_t width, Slice out, Slice a) { Emit(opcode, width, out, a, a); }

  RowProgram Finish(DeviceKind device);

 private:
  struct Row {
    Space space;
    int index;
    int64_t width;
    bool rowless = false;
    std::optional<Slice> home = std::nullopt;  // The part of another row that it lives in.
    int64_t scratch_offset = -1;
  };
  struct Step {
    Opcode opcode;
    int64_t width;
    Slice out, a, b;
    Slice c = b;  // Only a step that adds has one of its own.
    bool adds = false;
  };

  Slice Add(Row row);
  Slice Resolve(Slice slice) const;
  void RemoveCopies();
  void FuseMultiplyAdds();
  int64_t PlaceTemporaries();

  std::vector<Row> rows_;
  std::vector<Step> steps_;
};

}  // namespace lodrt
