#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace lodrt {

// The flags as one run reads them, with the automatic choices made.
struct Settings {
  bool optimize = true;
  int threads = 1;
  int64_t simd = 0;  // The id of a SimdTarget.
  bool allow_tf32 = false;
  bool cuda_jit = true;
  bool cpu_deterministic = false;

  bool check_nan_inf = false;
  bool benchmark = false;
  bool writes_trace = false;
  int verbosity = 0;
  double eager_delete_tensor_gb = 0;
};

Settings CurrentSettings();

// The caps on pooled memory in bytes, or 0 for none.
int64_t HostMemoryLimit();
int64_t GpuMemoryLimit();

// The flags that are read outside a run, or too seldom to be among its settings.
bool InitsAllocatedMemory();
int CallStackLevel();
int SelectedGpu();
bool SyncsNcclAllReduce();
std::string TraceFileName();

struct FlagInfo {
  std::string name;
  std::string help;
  std::variant<bool, int64_t, double, std::string> value;
};

// Our flags alone, without those of gflags and glog.
std::vector<FlagInfo> ListFlags();

// Names work with or without "FLAGS_". An unknown name or a bad value throws.
FlagInfo GetFlag(const std::string& name);

// Sets all of the flags, or none of them if one is refused.
void SetFlags(const std::map<std::string, std::string>& values);

// Applies the FLAGS_* variables. Unlike gflags' own reader, it throws rather than exits.
void SetFlagsFromEnvironment();

}  // namespace lodrt
