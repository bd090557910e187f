#include "tests/fuzz/message_mutator.h"

#include <google/protobuf/descriptor.pb.h>

#include <memory>

namespace lodrt::fuzz {
namespace {

constexpr size_t kGrowth = 32;
constexpr size_t kLongestKeptText = 40;
constexpr size_t kMostKeptTexts = 1000;

const auto& AnyOf(const auto& container, Random& random) {
  return *std::next(container.begin(), random.Below(container.size()));
}

// Numbers of variables and sizes are most often still valid close to where they were.
template <typename T>
T OtherNumber(T value, Random& random) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(random.Real());
  } else {
    const auto near = static_cast<uint64_t>(value) + static_cast<uint64_t>(random.Below(7) - 3);
    return random.OneIn(2) ? static_cast<T>(near) : static_cast<T>(random.Integer());
  }
}

}  // namespace

std::string MutateBytes(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + kGrowth);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

MessageMutator::MessageMutator(const std::string& type) {
  google::protobuf::FileDescriptorSet schemas;
  schemas.ParseFromString(ReadFile(LODRT_SCHEMAS));
  for (const auto& schema : schemas.file()) pool_.BuildFile(schema);
  prototype_ = factory_.GetPrototype(pool_.FindMessageTypeByName(type));
}

std::string MessageMutator::Mutate(const std::string& bytes, Random& random) {
  const std::unique_ptr<Message> root(prototype_->New());
  if (!root->ParseFromString(bytes)) return MutateBytes(bytes);
  Places places;
  Collect(*root, places);
  // The field is drawn first, so that a rare one changes as often as a common one.
  const auto& [field, messages] = AnyOf(places, random);
  Message* message = random.Among(messages);
  const auto is_set = [](const Message& holder, const Field* held) {
    return held->is_repeated() ? holder.GetReflection()->FieldSize(holder, held) > 0
                               : holder.GetReflection()->HasField(holder, held);
  };
  for (int tries = 0; tries < 20 && !is_set(*message, field); ++tries)
    message = random.Among(messages);
  Change(*message, *field, random);
  return root->SerializeAsString();
}

void MessageMutator::Collect(Message& message, Places& places) {
  const auto& reflection = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    places[field].push_back(&message);
    const bool is_list = field->is_repeated();
    const int count =
        is_list ? reflection.FieldSize(message, field) : int{reflection.HasField(message, field)};
    for (int j = 0; j < count; ++j) {
      if (field->cpp_type() == Field::CPPTYPE_MESSAGE) {
        Collect(is_list ? *reflection.MutableRepeatedMessage(&message, field, j)
                        : *reflection.MutableMessage(&message, field),
                places);
      } else if (field->cpp_type() == Field::CPPTYPE_STRING &&
                 texts_[field].size() < kMostKeptTexts) {
        std::string text = is_list ? reflection.GetRepeatedString(message, field, j)
                                   : reflection.GetString(message, field);
        if (text.size() <= kLongestKeptText) texts_[field].insert(std::move(text));
      }
    }
  }
}

void MessageMutator::Change(Message& message, const Field& field, Random& random) {
  const auto& reflection = *message.GetReflection();
  const bool is_message = field.cpp_type() == Field::CPPTYPE_MESSAGE;
  if (!field.is_repeated()) {
    if (is_message ? reflection.HasField(message, &field) : random.OneIn(16)) {
      reflection.ClearField(&message, &field);
    } else {
      ChangeValue(message, field, -1, random);
    }
    return;
  }
  const int count = reflection.FieldSize(message, &field);
  const auto any = [&] { return static_cast<int>(random.Below(count)); };
  const int64_t choice = count == 0 ? 0 : random.Below(is_message ? 3 : 8);
  if (choice == 0) {
    ChangeValue(message, field, count, random);
  } else if (choice == 1) {
    for (int i = any(); i + 1 < count; ++i) reflection.SwapElements(&message, &field, i, i + 1);
    reflection.RemoveLast(&message, &field);
  } else if (choice == 2) {
    reflection.SwapElements(&message, &field, any(), any());
  } else {
    ChangeValue(message, field, any(), random);
  }
}

// `index` is -1 for a single field, and the size of a list to add to it.
void MessageMutator::ChangeValue(Message& message, const Field& field, int index, Random& random) {
  const auto& reflection = *message.GetReflection();
  const bool adds = index >= 0 && index == reflection.FieldSize(message, &field);

#define CHANGE(Type, change)                                                                    \
  adds ? reflection.Add##Type(&message, &field,                                                 \
                              (change)(decltype(reflection.Get##Type(message, &field)){}))      \
  : index < 0                                                                                   \
      ? reflection.Set##Type(&message, &field, (change)(reflection.Get##Type(message, &field))) \
      : reflection.SetRepeated##Type(                                                           \
            &message, &field, index,                                                            \
            (change)(reflection.GetRepeated##Type(message, &field, index)))

  const auto number = [&](auto value) { return OtherNumber(value, random); };
  const auto flip = [](bool value) { return !value; };
  const auto choice = [&](int) {
    return static_cast<int>(random.Below(field.enum_type()->value_count()));
  };
  const auto text = [&](const std::string& value) {
    const std::set<std::string>& known = texts_[&field];
    return known.empty() || random.OneIn(4) ? MutateBytes(value) : AnyOf(known, random);
  };
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return CHANGE(Int32, number);
    case Field::CPPTYPE_INT64:
      return CHANGE(Int64, number);
    case Field::CPPTYPE_UINT32:
      return CHANGE(UInt32, number);
    case Field::CPPTYPE_UINT64:
      return CHANGE(UInt64, number);
    case Field::CPPTYPE_FLOAT:
      return CHANGE(Float, number);
    case Field::CPPTYPE_DOUBLE:
      return CHANGE(Double, number);
    case Field::CPPTYPE_BOOL:
      return CHANGE(Bool, flip);
    case Field::CPPTYPE_ENUM:
      return CHANGE(EnumValue, choice);
    case Field::CPPTYPE_STRING:
      return CHANGE(String, text);
    case Field::CPPTYPE_MESSAGE:
      break;
  }
#undef CHANGE

  // A new message is empty, or in a list a copy of another.
  Message* added =
      adds ? reflection.AddMessage(&message, &field) : reflection.MutableMessage(&message, &field);
  if (index > 0) {
    const auto other = static_cast<int>(random.Below(index));
    added->CopyFrom(reflection.GetRepeatedMessage(message, &field, other));
  }
}

}  // namespace lodrt::fuzz
