#include "server/metrics.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/json_string.h"

namespace lodrt::server {
namespace {

std::string Heading(const char* name, const char* type, const char* help) {
  return fmt::format("# HELP lodrt_{0} {2}\n# TYPE lodrt_{0} {1}\n", name, type, help);
}

// A model's name has no control characters, so JSON's escapes are Prometheus's too.
std::string Label(const std::string& model) { return "model=" + JsonString(model); }

std::string Lines(const char* name, const std::string& label, int64_t value) {
  return fmt::format("lodrt_{}{{{}}} {}\n", name, label, value);
}

std::string Lines(const char* name, const std::string& label,
                  const std::map<int, int64_t>& counts) {
  std::string text;
  for (const auto& [status, count] : counts)
    text += Lines(name, fmt::format("{},code=\"{}\"", label, status), count);
  return text;
}

std::string Lines(const char* name, const std::string& label, const Histogram& histogram) {
  std::string text;
  int64_t total = 0;
  for (size_t i = 0; i < histogram.counts.size(); ++i) {
    total += histogram.counts[i];
    const std::string bound =
        i < histogram.bounds.size() ? fmt::format("{}", histogram.bounds[i]) : "+Inf";
    text += fmt::format("lodrt_{}_bucket{{{},le=\"{}\"}} {}\n", name, label, bound, total);
  }
  return text + fmt::format("lodrt_{0}_sum{{{1}}} {2}\nlodrt_{0}_count{{{1}}} {3}\n", name, label,
                            histogram.sum, total);
}

}  // namespace

void Histogram::Observe(double value) {
  ++counts[std::lower_bound(bounds.begin(), bounds.end(), value) - bounds.begin()];
  sum += value;
}

std::string Metrics::Format() const {
  std::string text;
  const auto add = [&](const char* name, const char* type, auto field, const char* help) {
    text += Heading(name, type, help);
    for (const auto& [model, metrics] : models) text += Lines(name, Label(model), metrics.*field);
  };
  add("requests_total", "counter", &ModelMetrics::requests,
      "Requests, by the status of their answer.");
  text += Lines("requests_total", Label(""), other_requests);
  add("batch_size", "histogram", &ModelMetrics::batch_size, "Requests in each run.");
  add("wait_seconds", "histogram", &ModelMetrics::wait_seconds,
      "From a request's arrival to the start of the run that answers it.");
  add("run_seconds", "histogram", &ModelMetrics::run_seconds, "The time of each run.");
  add("open_streams", "gauge", &ModelMetrics::open_streams, "Streams that have not ended.");
  add("expired_streams_total", "counter", &ModelMetrics::expired_streams,
      "Streams that were closed for being idle.");
  add("model_version", "gauge", &ModelMetrics::version, "How many times the model was loaded.");
  add("failed_reloads_total", "counter", &ModelMetrics::failed_reloads,
      "New files that did not load.");
  text += Heading("connections", "gauge", "Open connections.");
  text += fmt::format("lodrt_connections {}\n", connections);
  text += Heading("queued_requests", "gauge", "Requests that wait or run.");
  return text + fmt::format("lodrt_queued_requests {}\n", queued_requests);
}

}  // namespace lodrt::server
