#pragma once

#include "framework/ir/program.h"

namespace lodrt {

// Gives the outputs of `op` the symbols of the ids that it only moves, be it an operator that
// declares so, a loop or a `cond`. Where ids from several places meet, all need the same symbols,
// except that a constant needs only to be one of their ids:
//   where(done, 0, word)  has the symbols of `word`, and  where(done, -1, word)  has none.
//
// While a loop is being built, what it carries has the symbols of its first value. Only now is the
// next value known too, so the variables within the loop may change theirs.
void FollowSymbols(Program& program, const Op& op);

}  // namespace lodrt
