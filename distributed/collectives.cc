// The operators that reach other ranks. Only the rewrite in data_parallel.cc emits them.
//   all_reduce:     the sum, minimum or maximum of each element of its inputs, over all ranks.
//   all_gather:     the ids and the rows of every rank's sparse gradient, in the ranks' order.
//   sample_numbers: the place of each sample in the joined batch.

#include "distributed/collectives.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "distributed/collectives_kernels.h"
#include "distributed/ranks.h"
#include "framework/ir/op_registry.h"
#include "operators/primitives/launch.h"

namespace lodrt {
namespace {

constexpr std::array<std::string_view, 3> kNames = {"plus", "minimum", "maximum"};

void Reduce(const Device& device, const LoDTensor& bucket, Reduction reduction,
            std::string_view shapes) {
  Ranks& ranks = Ranks::Get();
  Transport& transport = ranks.TransportOf(device);
  const bool in_order = reduction == Reduction::kPlus && IsFloat(bucket.dtype()) &&
                        device.kind() == DeviceKind::kCpu && CurrentSettings().cpu_deterministic;
  ranks.RollCall(fmt::format("reduce {} numbers by {}{}, in the shapes{}",
                             DTypeName(bucket.dtype()), ReductionName(reduction),
                             in_order ? " under cpu_deterministic" : "", shapes));
  if (bucket.size() == 0) return;
  in_order ? ranks.host().AddInRankOrder(bucket.data(), bucket.dtype(), bucket.size())
           : transport.AllReduce(bucket.data(), bucket.dtype(), bucket.size(), reduction);
}

void InferReduce(InferContext& ctx) {
  ParseReduction(ctx.op().String("op"));
  for (size_t i = 0; i < ctx.num_inputs(); ++i) ctx.Output(ctx.In(i));
}

void ReduceInputs(const KernelArgs& args) {
  std::vector<LoDTensor> parts;
  parts.reserve(args.op.inputs.size());
  for (size_t i = 0; i < args.op.inputs.size(); ++i) parts.push_back(args.In(i));
  std::vector<LoDTensor> results =
      AllReduce(args.context, parts, ParseReduction(args.op.String("op")));
  for (size_t i = 0; i < results.size(); ++i) args.Set(std::move(results[i]), i);
}

void InferGather(InferContext& ctx) {
  const VarType& table = ctx.In(0);
  LODRT_REQUIRE(table.kind == VarKind::kSparseRows, "{} is dense.", ctx.Describe(0));
  ctx.Output({DType::kInt64, {}, 0});
  ctx.Output({table.dtype, {table.shape.begin() + 1, table.shape.end()}, 0});
}

// For the samples or rows of all ranks, where those of each rank begin, and then their number.
std::vector<int64_t> JoinedOffsets(std::string_view purpose, int64_t count) {
  std::vector<int64_t> offsets = Ranks::Get().RollCall(purpose, count);
  offsets.insert(offsets.begin(), 0);
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

void Gather(const KernelArgs& args) {
  const Device& device = args.context.device;
  Ranks& ranks = Ranks::Get();
  Transport& transport = ranks.TransportOf(device);
  const auto& [ids, rows] = std::get<SparseRows>(args.Get(0));
  const std::vector<int64_t> offsets = JoinedOffsets("count the rows of a table", ids.rows());

  size_t output = 0;
  for (const LoDTensor* mine : {&ids, &rows}) {
    std::vector<int64_t> bytes = offsets;
    for (int64_t& offset : bytes) offset *= mine->row_bytes();
    LODRT_REQUIRE(bytes.back() <= std::numeric_limits<int32_t>::max(),
                  "the ranks have used {} rows of a table, which is more than the 2 GiB that one "
                  "step can gather. Use a smaller batch.",
                  offsets.back());
    const LoDTensor& all = args.Allocate(offsets.back(), {}, output++);
    if (mine->bytes() > 0)
      device.Copy(all.data() + bytes[ranks.rank()], mine->data(), mine->bytes());
    ranks.RollCall(fmt::format("gather {} bytes", all.bytes()));
    if (all.bytes() > 0) transport.AllGather(all.data(), bytes);
  }
}

void NumberSamples(const KernelArgs& args) {
  const auto* table = std::get_if<RankTablePtr>(&args.Get(0));
  const int64_t count =
      table != nullptr ? (*table)->lod().NumSequences(0) : args.In(0).NumEntries(0);
  const LoDTensor numbers = LoDTensor::OnHost(DType::kInt64, {}, count);
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + count,
            JoinedOffsets("number the samples", count)[Ranks::Get().rank()]);
  args.Set(args.context.device.FromHost(numbers));
}

const auto kAllReduce = DefineOp("all_reduce")
                            .Internal()
                            .Input("parts", kNumbers | kRowlessOnly | kSameDType | kRepeated)
                            .Attr("op", AttrKind::kString)
                            .Infer(InferReduce)
                            .Kernel(ReduceInputs);

const auto kAllGather =
    DefineOp("all_gather").Internal().Input("part", kOrSparse).Infer(InferGather).Kernel(Gather);

const auto kSampleNumbers = DefineOp("sample_numbers")
                                .Internal()
                                .Input("like", kRowsOnly | kOrRankTable)
                                .Infer([](InferContext& ctx) {
                                  ctx.Output({DType::kInt64, {}, 0});
                                })
                                .Kernel(NumberSamples);

}  // namespace

std::string_view ReductionName(Reduction reduction) {
  return kNames[static_cast<size_t>(reduction)];
}

Reduction ParseReduction(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  LODRT_REQUIRE(found != kNames.end(), "there is no reduction \"{}\".", name);
  return static_cast<Reduction>(found - kNames.begin());
}

std::vector<LoDTensor> AllReduce(const RunContext& context, std::span<const LoDTensor> parts,
                                 Reduction reduction) {
  const Device& device = context.device;
  const DType dtype = parts.front().dtype();
  int64_t size = 0;
  std::string shapes;
  for (const LoDTensor& part : parts) {
    size += part.size();
    shapes += " " + FormatShape(part.shape());
  }
  const bool marks_nans = reduction != Reduction::kPlus && IsFloat(dtype);
  const LoDTensor bucket = device.Empty(dtype, {}, marks_nans ? 2 * size : size);

  std::vector<LoDTensor> results;
  std::byte* next = bucket.data();
  for (const LoDTensor& part : parts) {
    if (part.bytes() > 0) device.Copy(next, part.data(), part.bytes());
    results.push_back(part.WithBuffer(Buffer(bucket.buffer(), next)));
    next += part.bytes();
  }

  if (!marks_nans) {
    Reduce(device, bucket, reduction, shapes);
    return results;
  }
  VisitFloat(dtype, [&]<typename T>() {
    const T mark = reduction == Reduction::kMaximum ? 1 : -1;
    ForRows(context, {1, size}, kernels::MarkNans<T>{bucket.data<T>(), size, mark});
    Reduce(device, bucket, reduction, shapes);
    ForRows(context, {1, size}, kernels::RestoreNans<T>{bucket.data<T>(), size});
  });
  return results;
}

}  // namespace lodrt
