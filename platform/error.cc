#include "platform/error.h"

namespace lodrt {

Error::Error(ErrorKind kind, const std::string& message)
    : std::runtime_error(message), kind_(kind) {}

}  // namespace lodrt
