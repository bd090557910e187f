#include "operators/primitives/ids.h"

#include "platform/error.h"

namespace lodrt {

void RaiseBadId(int64_t id, int64_t rows) {
  Fail(ErrorKind::kIndex,
       "the id {} is out of range: there are {} rows in the table, numbered from 0.", id, rows);
}

void RaiseBadLabel(int64_t label, int64_t classes) {
  Fail(ErrorKind::kIndex, "the label {} is out of range: there are {} classes, numbered from 0.",
       label, classes);
}

}  // namespace lodrt
