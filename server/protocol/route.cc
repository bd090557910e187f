#include "server/protocol/route.h"

#include <charconv>
#include <cstdint>

#include "framework/text.h"
#include "server/http/message.h"

namespace lodrt::server {
namespace {

bool Skip(std::string_view& path, std::string_view prefix) {
  if (!path.starts_with(prefix)) return false;
  path.remove_prefix(prefix.size());
  return true;
}

// Takes the path up to its next slash, and decodes escapes such as %20.
std::string TakeSegment(std::string_view& path) {
  std::string segment;
  while (!path.empty() && path.front() != '/') {
    uint8_t byte = 0;
    const bool is_escape =
        path.front() == '%' && path.size() >= 3 &&
        std::from_chars(path.data() + 1, path.data() + 3, byte, 16).ptr == path.data() + 3;
    segment += is_escape ? static_cast<char>(byte) : path.front();
    path.remove_prefix(is_escape ? 3 : 1);
  }
  return segment;
}

}  // namespace

Route ParseRoute(std::string_view target) {
  using Kind = Route::Kind;
  std::string_view path = target.substr(0, target.find('?'));
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path == "/v2") return {Kind::kServerMetadata};
  if (path == "/v2/health/live") return {Kind::kLive};
  if (path == "/v2/health/ready") return {Kind::kReady};
  if (path == "/metrics") return {Kind::kMetrics};
  if (Skip(path, "/v2/models/")) {
    Route route{Kind::kModelMetadata, TakeSegment(path)};
    if (Skip(path, "/versions/")) route.version = TakeSegment(path);
    if (path == "/ready") route.kind = Kind::kModelReady;
    if (path == "/infer") route.kind = Kind::kInfer;
    if (path == "/lines") route.kind = Kind::kLines;
    if (!route.model.empty() && (path.empty() || route.kind != Kind::kModelMetadata)) return route;
  }
  throw Refusal(
      Status::kNotFound,
      "There is no route {}. The routes are /v2, /v2/health/live, /v2/health/ready, /metrics, "
      "and /v2/models/NAME, alone or with /ready, /infer or /lines.",
      Quote(target));
}

}  // namespace lodrt::server
