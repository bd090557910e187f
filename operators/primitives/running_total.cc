#include "operators/primitives/running_total.h"

#include <algorithm>

#include "operators/primitives/launch.h"
#include "operators/primitives/running_total_kernels.h"

namespace lodrt {

void RunningTotal::MakeRoomFor(int64_t terms) {
  if (terms_ > 0 && terms_ + terms > kTermsInBlock && IsFloat(dtype_)) Carry(/*settles=*/false);
  terms_ += terms;
}

void RunningTotal::Settle() {
  if (carried_) Carry(/*settles=*/true);
  carried_.reset();
  terms_ = 0;
}

void RunningTotal::Carry(bool settles) {
  if (!carried_) {
    carried_ = context_.device.pool().Allocate(size_ * SizeOf(DType::kFloat64));
    context_.device.Zero(carried_.get(), size_ * SizeOf(DType::kFloat64));
  }
  VisitFloat(dtype_, [&]<typename T>() {
    ForRows(context_, {1, size_},
            kernels::CarrySum<T>{reinterpret_cast<T*>(sum_),
                                 reinterpret_cast<double*>(carried_.get()), size_, settles});
  });
  terms_ = 0;
}

RowKernel SumInBlocks(const KernelSpec& spec, int64_t vectors, RowKernel kernel) {
  // Ctrl-C is heard between calls, so a wide sum takes fewer rows in each.
  const int64_t terms_at_once = std::clamp<int64_t>((int64_t{1} << 25) / (spec.Out().width() + 1),
                                                    1, RunningTotal::kTermsInBlock);
  const int64_t terms =
      spec.device.kind() == DeviceKind::kCpu ? terms_at_once : RunningTotal::kTermsInBlock;
  const int64_t at_once =
      std::max<int64_t>(1, terms * RunningTotal::kRowsInTerm / std::max<int64_t>(vectors, 1));
  return [kernel = std::move(kernel), terms, at_once, &program = spec.program,
          inputs = spec.op.inputs, sum = spec.Out()](const RowArgs& args) {
    if (args.rows <= at_once) return kernel(args);
    RunningTotal total(args.context, args.out[0].data, sum.dtype, sum.width());
    std::vector<View> in(args.in.begin(), args.in.end());
    for (int64_t first = 0; first < args.rows; first += at_once) {
      CheckInterrupt();
      for (size_t i = 0; i < inputs.size(); ++i)
        in[i].data = args.in[i].data + first * in[i].stride * SizeOf(program.Type(inputs[i]).dtype);
      total.MakeRoomFor(terms);
      kernel({args.context, in, args.out, std::min(at_once, args.rows - first)});
    }
    total.Settle();
  };
}

}  // namespace lodrt
