#pragma once

#include <cstdint>

namespace lodrt {

struct Op;

// Throws the error for some bad data, given two numbers that describe it.
using RaiseFault = void (*)(int64_t, int64_t);

// Bad data that a kernel met, such as an id past its table. A GPU kernel cannot throw, and a loop
// must not wait to ask it. So it leaves this behind; the two pointers mean something only on the
// host.
struct Fault {
  const Op* op;
  RaiseFault raise;
  int64_t first;
  int64_t second;
};

struct FaultRecord {
  int taken;
  Fault fault;
};

// What a kernel reports to.
struct FaultSink {
  FaultRecord* record;  // In device memory. Null on the CPU.
  const Op* op;
  RaiseFault raise;
};

}  // namespace lodrt
