// Runs the model of save_model.py from C: three streams in two chunks, and then a line of JSON.

#include <lodrt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(lodrt_status status) {
  if (status == LODRT_OK) return;
  fprintf(stderr, "%s\n", lodrt_last_error());
  exit(1);
}

static void print_sums(const lodrt_result* result) {
  lodrt_tensor sums;
  check(lodrt_result_get(result, "sums", &sums));
  const float* values = sums.data;
  const lodrt_offsets offsets = sums.lod[0];
  for (size_t i = 0; i + 1 < offsets.size; ++i) {
    printf("[");
    for (int64_t row = offsets.data[i]; row < offsets.data[i + 1]; ++row)
      printf(" %g", values[row]);
    printf(" ]");
  }
  printf("\n");
}

int main(int argc, char** argv) {
  lodrt_model* model;
  check(lodrt_model_load(argc > 1 ? argv[1] : "sums.lodrt", "cpu", NULL, &model));
  const lodrt_spec* input;
  for (size_t i = 0; (input = lodrt_model_input(model, i)) != NULL; ++i) {
    printf("%s %s\n", input->is_state ? "state" : "input", input->key);
  }

  // The sequences [1 2], [] and [3].
  const float values[] = {1, 2, 3};
  const int64_t offsets[] = {0, 2, 2, 3};
  const lodrt_offsets level = {offsets, 4};
  lodrt_tensor inputs[2] = {{.key = "x",
                             .dtype = LODRT_FLOAT32,
                             .data = values,
                             .rows = 3,
                             .lod = &level,
                             .lod_level = 1}};

  // The first chunk leaves the state out, so it starts at zero. The second goes on from there.
  lodrt_result* first;
  lodrt_result* second;
  check(lodrt_model_run(model, inputs, 1, &first));
  check(lodrt_result_get(first, "total", &inputs[1]));
  check(lodrt_model_run(model, inputs, 2, &second));
  print_sums(first);
  print_sums(second);
  lodrt_result_free(first);
  lodrt_result_free(second);

  const char* line = "{\"x\": [4], \"total\": 3}";
  char* answer;
  check(lodrt_model_run_json(model, line, strlen(line), &answer));
  fputs(answer, stdout);
  lodrt_text_free(answer);

  lodrt_model_free(model);
  return 0;
}
