#include "framework/tensor/fp8.h"

#include "framework/text.h"
#include "platform/error.h"

namespace lodrt {

Fp8Format ParseFp8Format(std::string_view name) {
  LODRT_REQUIRE(name == "e4m3" || name == "e5m2",
                "there is no FP8 format {}. Use \"e4m3\" or \"e5m2\".", Quote(name));
  return name == "e4m3" ? kE4M3 : kE5M2;
}

}  // namespace lodrt
