#pragma once

#include <hwy/targets.h>

// The version of a function, exported with HWY_EXPORT, for the SimdTarget with this id. Highway's
// own dispatch has one choice for the whole process, but each plan keeps the one it was made with.
#define LODRT_FOR_TARGET(function, id)                           \
  [](int64_t target) {                                           \
    hwy::ChosenTarget chosen;                                    \
    chosen.Update(target);                                       \
    const auto& table = HWY_DISPATCH_TABLE(function);            \
    return table[std::size(table) == 1 ? 0 : chosen.GetIndex()]; \
  }(id)
