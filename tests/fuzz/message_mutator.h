#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/dynamic_message.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tests/fuzz/support.h"

namespace lodrt::fuzz {

// libFuzzer's change of `bytes`, which may grow a little.
std::string MutateBytes(std::string bytes);

// Changes a protobuf message field by field, so that it still parses. The library's own messages
// have no reflection, so it reads the schema itself.
class MessageMutator {
 public:
  // `type` is the full name of a message in proto/.
  explicit MessageMutator(const std::string& type);

  std::string Mutate(const std::string& bytes, Random& random);

 private:
  using Message = google::protobuf::Message;
  using Field = google::protobuf::FieldDescriptor;
  using Places = std::map<const Field*, std::vector<Message*>>;

  void Collect(Message& message, Places& places);
  void Change(Message& message, const Field& field, Random& random);
  void ChangeValue(Message& message, const Field& field, int index, Random& random);

  google::protobuf::DescriptorPool pool_;
  google::protobuf::DynamicMessageFactory factory_;
  const Message* prototype_;

  // What each text field has held, such as the types of operators, to put in other places.
  std::map<const Field*, std::set<std::string>> texts_;
};

}  // namespace lodrt::fuzz
