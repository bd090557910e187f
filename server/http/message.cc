#include "server/http/message.h"

#include "api/json_string.h"
#include "platform/error.h"

namespace lodrt::server {
namespace {

Status StatusOf(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return refusal->status;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return Status::kUnavailable;
  const auto* ours = dynamic_cast<const Error*>(&error);
  switch (ours != nullptr ? ours->kind() : ErrorKind::kRuntime) {
    case ErrorKind::kValue:
    case ErrorKind::kType:
    case ErrorKind::kKey:
    case ErrorKind::kIndex:
      return Status::kBadRequest;
    case ErrorKind::kMemory:
      return Status::kUnavailable;
    case ErrorKind::kFile:
    case ErrorKind::kRuntime:
      break;
  }
  return Status::kInternalError;
}

}  // namespace

Response ErrorResponse(const std::exception& error) {
  return {StatusOf(error), "{\"error\":" + JsonString(error.what()) + "}\n"};
}

}  // namespace lodrt::server
