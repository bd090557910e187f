// Runs the model of save_model.py from C++: three streams in two chunks, and then a line of JSON.

#include <iostream>
#include <lodrt.hpp>

void PrintSums(const lodrt::Result& result) {
  const lodrt_tensor sums = result.Get("sums");
  const auto* values = static_cast<const float*>(sums.data);
  const lodrt_offsets offsets = sums.lod[0];
  for (size_t i = 0; i + 1 < offsets.size; ++i) {
    std::cout << "[";
    for (int64_t row = offsets.data[i]; row < offsets.data[i + 1]; ++row) {
      std::cout << " " << values[row];
    }
    std::cout << " ]";
  }
  std::cout << "\n";
}

int main(int argc, char** argv) try {
  const lodrt::Model model(argc > 1 ? argv[1] : "sums.lodrt");
  for (const lodrt_spec* input : model.inputs()) {
    std::cout << (input->is_state ? "state " : "input ") << input->key << "\n";
  }

  // The sequences [1 2], [] and [3].
  const std::vector<float> values = {1, 2, 3};
  const std::vector<int64_t> offsets = {0, 2, 2, 3};
  const lodrt_offsets level = {offsets.data(), offsets.size()};
  const lodrt_tensor x = {"x",        LODRT_FLOAT32, values.data(),  /*rows=*/3, /*shape=*/nullptr,
                          /*rank=*/0, &level,        /*lod_level=*/1};

  // The first chunk leaves the state out, so it starts at zero. The second goes on from there.
  const lodrt::Result first = model.Run({x});
  PrintSums(first);
  PrintSums(model.Run({x, first.Get("total")}));

  std::cout << model.RunJson(R"({"x": [4], "total": 3})");
} catch (const lodrt::Exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
