#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

namespace lodrt {

// The time that operators took, over all runs of the process between Start and Stop.
class Profile {
 public:
  struct Row {
    std::string type;
    std::string place;  // Where in a loop or a block it runs. Empty outside them.
    std::string lines;
    int64_t calls = 0;
    double seconds = 0;  // Summed over threads, and without that of the operators inside it.
  };

  static void Start(const std::shared_ptr<Profile>& profile);
  static void Stop(const std::shared_ptr<Profile>& profile);
  static bool AnyStarted();

  // Adds one run to every profile that is started.
  static void AddToStarted(const std::vector<Row>& rows);

  void Add(const std::vector<Row>& rows);

  // Slowest first.
  std::vector<Row> Rows() const;
  std::string Table() const;

 private:
  mutable std::mutex mutex_;
  int64_t runs_ = 0;
  std::map<std::tuple<std::string, std::string, std::string>, Row> rows_;
};

// Adds one run to the report that the flag benchmark prints when the process ends.
void AddToBenchmark(const std::vector<Profile::Row>& rows, int64_t peak_bytes);

}  // namespace lodrt
