#pragma once

#include <functional>

// The signatures of kernels, so that an operator's definition can hold its own. What a kernel works
// with belongs to the layer above, in framework/runtime/kernel.h.
namespace lodrt {

enum class DeviceKind;
struct KernelArgs;
struct KernelSpec;
struct RowArgs;

using Kernel = std::function<void(const KernelArgs&)>;
using KernelFactory = std::function<Kernel(const KernelSpec&)>;

using RowKernel = std::function<void(const RowArgs&)>;
using RowKernelFactory = std::function<RowKernel(const KernelSpec&)>;

}  // namespace lodrt
