#pragma once

#include <functional>
#include <string_view>

#include "framework/tensor/vocabulary.h"

namespace lodrt {

// Cuts valid UTF-8 into symbols of one character, and visits each. Code points that are all symbols
// stand for themselves. Any other letter, with its accents, gives the symbols that spell something
// canonically equivalent, if there are such, and otherwise its code points. With the accent as ´:
//   symbols c a f e é:    "cafe´"  ->  c a f é
//   symbols c a f e ´:    "café"   ->  c a f e ´
//   symbols c a f e é ´:  "cafe´"  ->  c a f e ´
void SpellCharacters(const Vocabulary& symbols, std::string_view text,
                     const std::function<void(std::string_view)>& visit);

}  // namespace lodrt
