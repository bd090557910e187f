// Writes a sweep as AVX2 or AVX-512 code. The outer loop takes a block of columns, and the inner
// one takes that block of each line, unrolled. So the sums down the columns stay in registers.

#include "engine/row_program/sweep_code.h"

#ifdef __x86_64__

#include <xbyak/xbyak.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <string>

#include "engine/row_program/nest.h"
#include "engine/row_program/sweeps.h"
#include "platform/vector_isa.h"

namespace lodrt {
namespace {

constexpr int kFloatBytes = sizeof(float);
constexpr int kMaxBlockVectors = 16;
constexpr size_t kMaxCodeBytes = 64 << 10;

// What a sweep reads or makes, and where that lives.
struct Value {
  Operand operand;
  Motion motion;
  bool is_result;
  bool in_memory;
  int reads = 0;
  size_t last_step = 0;

  int argument = -1;  // Among the function's addresses.
  int address = -1;   // The general register of a matrix or a line.
  int held = -1;      // The first vector register of a scalar or of totals.
};

class SweepWriter : public Xbyak::CodeGenerator {
 public:
  SweepWriter(std::span<const Instruction> sweep, int lanes)
      : CodeGenerator(kMaxCodeBytes, Xbyak::DontSetProtectRWE),
        sweep_(sweep),
        lanes_(lanes),
        registers_(lanes == 16 ? 32 : 16) {
    for (size_t i = 0; i < sweep.size(); ++i) {
      for (const Operand* input : Read(sweep[i])) ++Note(i, *input, false).reads;
      Note(i, sweep[i].out, true);
    }
  }

  // Returns false if the registers are too few.
  bool Write(SweepCode& code) {
    if (!ChooseBlock()) return false;
    Assign(code);
    for (const auto& saved : {rbx, rbp, r12, r13, r14, r15}) push(saved);
    for (const Value& value : values_) {
      if (value.address >= 0) mov(Address(value), Argument(value));
    }
    mov(esi, Vectors() / block_);
    const Xbyak::Label next_block = L();
    WriteBlock();
    for (const Value& value : values_) {
      if (value.address >= 0) add(Address(value), block_ * lanes_ * kFloatBytes);
    }
    dec(esi);
    jnz(next_block, T_NEAR);
    vzeroupper();
    for (const auto& saved : {r15, r14, r13, r12, rbp, rbx}) pop(saved);
    ret();
    align(lanes_ * sizeof(float));
    L(sign_bits_);
    for (int i = 0; i < lanes_; ++i) dd(0x80000000);
    return true;
  }

 private:
  static std::vector<const Operand*> Read(const Instruction& step) {
    if (step.adds) return {&step.a, &step.b, &step.c};
    if (step.opcode == Opcode::kCopy || step.opcode == Opcode::k_neg ||
        (Reduces(step) && !step.multiplies))
      return {&step.a};
    return {&step.a, &step.b};
  }

  int Vectors() const { return static_cast<int>(LineWidth(sweep_[0]) / lanes_); }
  static bool SumsLine(const Value& v) { return v.is_result && v.motion == Motion::kScalar; }
  static bool SumsColumns(const Value& v) { return v.is_result && v.motion == Motion::kLine; }

  // Scratch is reused, so an operand means the latest value in its place.
  Value& Note(size_t step, const Operand& operand, bool is_result) {
    auto value = std::find_if(values_.rbegin(), values_.rend(), [&](const Value& known) {
      return AreSame(sweep_[0], known.operand, operand);
    });
    if (is_result || value == values_.rend()) {
      const bool in_memory = !is_result || !sweep_[step].is_passed_on;
      values_.push_back({operand, MotionOf(sweep_[0], operand), is_result, in_memory});
      value = values_.rbegin();
    }
    value->last_step = step;
    uses_.resize(step + 1);
    uses_[step].push_back(values_.rend() - value - 1);
    return *value;
  }

  // An element that is made or read more than once waits in a register until its last step.
  static bool Waits(const Value& value) {
    return value.motion == Motion::kMatrix && (value.is_result || value.reads > 1);
  }

  bool ChooseBlock() {
    const auto has_address = [](const Value& value) {
      return value.in_memory && value.motion != Motion::kScalar;
    };
    if (std::ranges::count_if(values_, has_address) > int64_t{kMaxSweepAddresses}) return false;
    int64_t waiting = 0;
    for (size_t step = 0; step < sweep_.size(); ++step) {
      const auto begun = std::span(values_).first(uses_[step].back() + 1);
      waiting = std::max<int64_t>(waiting, std::ranges::count_if(begun, [&](const Value& value) {
                                    return Waits(value) && value.last_step >= step;
                                  }));
    }
    const auto scalars = std::ranges::count(values_, Motion::kScalar, &Value::motion);
    const auto column_sums = std::ranges::count_if(values_, SumsColumns);
    for (block_ = std::min(Vectors(), kMaxBlockVectors); block_ > 0; --block_) {
      if (Vectors() % block_ == 0 && 1 + waiting + scalars + column_sums * block_ <= registers_)
        return true;
    }
    return false;
  }

  // Vector register 0 is for a product on its way into a sum.
  void Assign(SweepCode& code) {
    const Xbyak::Reg64 free[kMaxSweepAddresses] = {r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15};
    const Xbyak::Reg64* next_address = free;
    for (Value& value : values_) {
      if (value.motion == Motion::kScalar || SumsColumns(value)) {
        value.held = first_free_;
        first_free_ += SumsColumns(value) ? block_ : 1;
      }
      if (!value.in_memory || SumsLine(value)) continue;
      value.argument = static_cast<int>(code.operands.size());
      code.operands.push_back(value.operand);
      if (value.motion != Motion::kScalar) value.address = (next_address++)->getIdx();
    }
    for (Value& value : values_) {
      if (!SumsLine(value)) continue;
      value.argument = static_cast<int>(code.operands.size() + code.line_sums.size());
      code.line_sums.push_back(value.operand);
    }
  }

  Xbyak::Xmm Vector(int number) const {
    return {lanes_ == 16 ? Xbyak::Operand::ZMM : Xbyak::Operand::YMM, number};
  }
  static Xbyak::Reg64 Address(const Value& value) { return Xbyak::Reg64(value.address); }
  Xbyak::Address Argument(const Value& value) const {
    return ptr[rdi + value.argument * sizeof(float*)];
  }

  // rcx counts the lines, and rdx is where the current one starts in a matrix.
  Xbyak::Address Element(const Value& value, int column) const {
    const Xbyak::RegExp start = Address(value) + column * lanes_ * kFloatBytes;
    return value.motion == Motion::kMatrix ? ptr[start + rdx] : ptr[start];
  }

  Xbyak::Address OfLine(const Value& value) {
    const int64_t stride = SumsLine(value) ? lanes_ : value.operand.strides[sweep_[0].rank - 2];
    imul(rax, rcx, static_cast<int>(stride * kFloatBytes));
    add(rax, Argument(value));
    return ptr[rax];
  }

  void WriteBlock() {
    for (const Value& value : values_) {
      for (int i = 0; SumsColumns(value) && i < block_; ++i)
        vxorps(Vector(value.held + i), Vector(value.held + i), Vector(value.held + i));
    }
    xor_(ecx, ecx);
    xor_(edx, edx);
    const Xbyak::Label next_line = L();
    for (const Value& value : values_) {
      if (SumsLine(value)) {
        vmovups(Vector(value.held), OfLine(value));
      } else if (value.motion == Motion::kScalar) {
        vbroadcastss(Vector(value.held), OfLine(value));
      }
    }
    for (int column = 0; column < block_; ++column) WriteColumn(column);
    for (const Value& value : values_) {
      if (SumsLine(value)) vmovups(OfLine(value), Vector(value.held));
    }
    add(rdx, static_cast<uint32_t>(LineWidth(sweep_[0]) * kFloatBytes));
    inc(ecx);
    cmp(ecx, static_cast<uint32_t>(sweep_[0].sizes[sweep_[0].rank - 2]));
    jne(next_line, T_NEAR);
    for (const Value& value : values_) {
      for (int i = 0; SumsColumns(value) && value.in_memory && i < block_; ++i)
        vmovups(Element(value, i), Vector(value.held + i));
    }
  }

  // All steps on one vector of the line.
  void WriteColumn(int column) {
    std::map<int, size_t> waiting;  // From a register to its value.
    const auto register_of = [&](size_t value) {
      for (const auto& [number, held] : waiting) {
        if (held == value) return number;
      }
      return values_[value].held;
    };
    const auto take_register = [&](size_t value) {
      int number = first_free_;
      while (waiting.contains(number)) ++number;
      waiting[number] = value;
      return Vector(number);
    };
    const auto apply = [&](Opcode opcode, const Xbyak::Xmm& out, Xbyak::Xmm left, size_t right) {
      register_of(right) >= 0 ? Apply(opcode, out, left, Vector(register_of(right)))
                              : Apply(opcode, out, left, Element(values_[right], column));
    };

    for (size_t i = 0; i < sweep_.size(); ++i) {
      const Instruction& step = sweep_[i];
      std::vector<size_t> inputs(uses_[i].begin(), uses_[i].end() - 1);
      const Value& result = values_[uses_[i].back()];
      for (const size_t input : inputs) {
        if (Waits(values_[input]) && register_of(input) < 0)
          vmovups(take_register(input), Element(values_[input], column));
      }
      // Only the second operand of an instruction can be in memory.
      const bool commutes = step.opcode != Opcode::k_sub && step.opcode != Opcode::k_div;
      if (commutes && inputs.size() > 1 && register_of(inputs[0]) < 0)
        std::swap(inputs[0], inputs[1]);
      const Xbyak::Xmm out = Reduces(step) ? Vector(0) : take_register(uses_[i].back());
      Xbyak::Xmm value = Vector(std::max(0, register_of(inputs[0])));
      if (register_of(inputs[0]) < 0) vmovups(value, Element(values_[inputs[0]], column));

      if (inputs.size() > 1) {
        apply(Reduces(step) ? Opcode::k_mul : step.opcode, out, value, inputs[1]);
        value = out;
      }
      if (step.adds) apply(Opcode::k_add, out, out, inputs[2]);
      if (step.opcode == Opcode::kCopy) vmovaps(out, value);
      if (step.opcode == Opcode::k_neg) vxorps(out, value, ptr[rip + sign_bits_]);
      if (Reduces(step)) {
        const Xbyak::Xmm total = Vector(result.held + (SumsColumns(result) ? column : 0));
        vaddps(total, total, value);
      } else if (result.in_memory) {
        vmovups(Element(result, column), out);
      }
      std::erase_if(waiting, [&](const auto& held) { return values_[held.second].last_step <= i; });
    }
  }

  void Apply(Opcode opcode, const Xbyak::Xmm& out, const Xbyak::Xmm& a, const Xbyak::Operand& b) {
    if (opcode == Opcode::k_add) vaddps(out, a, b);
    if (opcode == Opcode::k_sub) vsubps(out, a, b);
    if (opcode == Opcode::k_mul) vmulps(out, a, b);
    if (opcode == Opcode::k_div) vdivps(out, a, b);
  }

  const std::span<const Instruction> sweep_;
  const int lanes_;
  const int registers_;
  std::vector<Value> values_;
  std::vector<std::vector<size_t>>
      uses_;       // For each step, the values of its inputs and its result.
  int block_ = 0;  // In vectors.
  int first_free_ = 1;
  Xbyak::Label sign_bits_;
};

// Equal code is mapped once, as all slabs of a sweep have the same. Null if that is not allowed.
std::shared_ptr<const Xbyak::CodeGenerator> Executable(const std::string& bytes) {
  static auto* const known = new std::map<std::string, std::weak_ptr<Xbyak::CodeGenerator>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::erase_if(*known, [](const auto& entry) { return entry.second.expired(); });
  if (auto code = (*known)[bytes].lock()) return code;
  auto code = std::make_shared<Xbyak::CodeGenerator>(bytes.size(), Xbyak::DontSetProtectRWE);
  code->db(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (!code->setProtectModeRE(/*throwException=*/false)) return nullptr;
  (*known)[bytes] = code;
  return code;
}

}  // namespace

std::unique_ptr<const SweepCode> CompileSweep(std::span<const Instruction> sweep,
                                              int64_t simd_target) {
  const VectorIsa isa = IsaOf(simd_target);
  const int lanes = isa == VectorIsa::kAvx512 ? 16 : 8;
  if (isa == VectorIsa::kBaseline || !CanSweep(sweep[0]) || LineWidth(sweep[0]) % lanes != 0)
    return nullptr;
  auto code = std::make_unique<SweepCode>();
  SweepWriter writer(sweep, lanes);
  if (!writer.Write(*code)) return nullptr;
  const auto executable = Executable({writer.getCode<const char*>(), writer.getSize()});
  if (executable == nullptr) return nullptr;
  code->function = executable->getCode<SweepCode::Function>();
  code->owner = executable;
  code->lanes = lanes;
  return code;
}

}  // namespace lodrt

#else

std::unique_ptr<const lodrt::SweepCode> lodrt::CompileSweep(std::span<const Instruction> /*sweep*/,
                                                            int64_t /*simd_target*/) {
  return nullptr;
}

#endif
