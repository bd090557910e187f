#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace lodrt::server {

// Only the loop's thread touches these, so they need no lock.

struct Histogram {
  void Observe(double value);

  std::vector<double> bounds;  // Rising.
  std::vector<int64_t> counts = std::vector<int64_t>(bounds.size() + 1);
  double sum = 0;
};

struct ModelMetrics {
  std::map<int, int64_t> requests;  // By status.
  Histogram batch_size = {{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}};
  Histogram wait_seconds = {{0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30}};
  Histogram run_seconds = {wait_seconds.bounds};
  int64_t open_streams = 0;
  int64_t expired_streams = 0;
  int64_t version = 0;
  int64_t failed_reloads = 0;
};

struct Metrics {
  // In Prometheus's text format.
  std::string Format() const;

  std::map<std::string, ModelMetrics> models;
  std::map<int, int64_t> other_requests;  // Those that did not reach a model, by status.
  int64_t connections = 0;
  int64_t queued_requests = 0;
};

}  // namespace lodrt::server
