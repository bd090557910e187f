#include "framework/ir/limits.h"

#include "platform/error.h"

namespace lodrt {

void CheckLimit(size_t count, size_t limit, std::string_view owner, std::string_view things) {
  LODRT_REQUIRE(count <= limit, "{} would have {} {}, and the limit is {}.", owner, count, things,
                limit);
}

}  // namespace lodrt
