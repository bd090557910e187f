// The C++ API of lodrt, for C++17 and later. It adds ownership and exceptions to lodrt.h, which
// says what each call does. Being inline, it works with any compiler and standard library.

#ifndef LODRT_HPP_
#define LODRT_HPP_

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "lodrt.h"

namespace lodrt {
// It keeps these names apart from those inside the library.
inline namespace v1 {

class Exception : public std::runtime_error {
 public:
  Exception(lodrt_status status, const char* message)
      : std::runtime_error(message), status_(status) {}

  lodrt_status status() const noexcept { return status_; }

 private:
  lodrt_status status_;
};

// Throws unless a call of the C API succeeded.
inline void ThrowIfFailed(lodrt_status status) {
  if (status != LODRT_OK) throw Exception(status, lodrt_last_error());
}

inline void SetFlag(const std::string& name, const std::string& value) {
  ThrowIfFailed(lodrt_set_flag(name.c_str(), value.c_str()));
}

// The outputs of one run. Copies share them.
class Result {
 public:
  // The view is valid while this result lives, so a temporary gives none.
  lodrt_tensor Get(const std::string& key) const& {
    lodrt_tensor tensor;
    ThrowIfFailed(lodrt_result_get(result_.get(), key.c_str(), &tensor));
    return tensor;
  }
  lodrt_tensor Get(const std::string& key) const&& = delete;

 private:
  friend class Model;

  explicit Result(lodrt_result* result) : result_(result, lodrt_result_free) {}

  std::shared_ptr<const lodrt_result> result_;
};

// A loaded model. Copies share it, and any number of threads may run it at once.
class Model {
 public:
  // With no `precision`, it takes the file's own.
  explicit Model(const std::string& path, const std::string& device = "cpu",
                 const std::string& parameters = "", const std::string& precision = "",
                 const std::vector<std::string>& keep_float32 = {}) {
    std::vector<const char*> names;
    names.reserve(keep_float32.size());
    for (const std::string& name : keep_float32) names.push_back(name.c_str());
    lodrt_model* model = nullptr;
    ThrowIfFailed(lodrt_model_load_with_precision(path.c_str(), device.c_str(), parameters.c_str(),
                                                  precision.empty() ? nullptr : precision.c_str(),
                                                  names.data(), names.size(), &model));
    model_.reset(model, lodrt_model_free);
  }

  // The specs are valid while the model lives.
  std::vector<const lodrt_spec*> inputs() const {
    return List<const lodrt_spec*>(lodrt_model_input);
  }
  std::vector<const lodrt_spec*> outputs() const {
    return List<const lodrt_spec*>(lodrt_model_output);
  }
  std::vector<std::string> files() const { return List<std::string>(lodrt_model_file); }

  Result Run(const std::vector<lodrt_tensor>& inputs) const {
    lodrt_result* result = nullptr;
    ThrowIfFailed(lodrt_model_run(model_.get(), inputs.data(), inputs.size(), &result));
    return Result(result);
  }

  std::string RunJson(std::string_view lines) const {
    char* text = nullptr;
    ThrowIfFailed(lodrt_model_run_json(model_.get(), lines.data(), lines.size(), &text));
    const std::unique_ptr<char, void (*)(char*)> owner(text, lodrt_text_free);
    return text;
  }

  void Save(const std::string& path) const {
    ThrowIfFailed(lodrt_model_save(model_.get(), path.c_str()));
  }

 private:
  template <typename Item, typename Getter>
  std::vector<Item> List(Getter get) const {
    std::vector<Item> items;
    while (const auto* item = get(model_.get(), items.size())) items.emplace_back(item);
    return items;
  }

  std::shared_ptr<const lodrt_model> model_;
};

}  // namespace v1
}  // namespace lodrt

#endif  // LODRT_HPP_
