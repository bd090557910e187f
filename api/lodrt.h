// The C API of lodrt, for C99 and later. docs/embedding.md is its manual.
//
// No function throws. One that can fail returns a status, and then sets its last argument, if that
// is for a result, to null or zeros. The library keeps no pointer to an argument after a call.
// Any thread may call any function, and threads may share a model or a result until it is freed.

#ifndef LODRT_H_
#define LODRT_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Later versions may add statuses, dtypes and kinds.
typedef int32_t lodrt_status;
enum {
  LODRT_OK = 0,
  LODRT_ERROR_VALUE = 1,    // A bad argument, sample or flag.
  LODRT_ERROR_TYPE = 2,     // A value of the wrong type.
  LODRT_ERROR_KEY = 3,      // A missing or unknown key.
  LODRT_ERROR_INDEX = 4,    // An id or an index that is out of range.
  LODRT_ERROR_FILE = 5,     // A file that cannot be read or written.
  LODRT_ERROR_MEMORY = 6,   // Too little memory. A smaller batch may still run.
  LODRT_ERROR_RUNTIME = 7,  // Anything else.
};

typedef int32_t lodrt_dtype;
enum {
  LODRT_FLOAT32 = 0,
  LODRT_FLOAT64 = 1,
  LODRT_INT32 = 2,
  LODRT_INT64 = 3,
  LODRT_BOOL = 4,  // One byte, which is true unless it is 0.
};

typedef int32_t lodrt_kind;
enum {
  LODRT_KIND_BATCH = 0,         // An entry for each sample. Every input is of this kind.
  LODRT_KIND_ROWLESS = 1,       // One row that belongs to no sample, such as a parameter.
  LODRT_KIND_RANK_TABLE = 2,    // int64 rows of (index, length), longest first.
  LODRT_KIND_TENSOR_ARRAY = 3,  // Only Python can read it.
};

typedef struct lodrt_model lodrt_model;
typedef struct lodrt_result lodrt_result;

// UTF-8 that ends with a zero byte, which `size` does not count. It may hold others.
typedef struct lodrt_symbol {
  const char* data;
  size_t size;
} lodrt_symbol;

// An input or an output of a model. Only the library makes one, and it may add fields at the end.
typedef struct lodrt_spec {
  const char* key;   // In tensors and in JSON. Several inputs may read one key.
  const char* name;  // It differs from `key` only for an input that was given a `source`.
  lodrt_kind kind;
  lodrt_dtype dtype;
  const int64_t* shape;  // Of one row.
  size_t rank;
  size_t lod_level;
  const lodrt_symbol* symbols;  // What the ids stand for, if `symbol_count` is not 0.
  size_t symbol_count;
  int32_t is_state;     // The input is optional, and the output of the same key is its next value.
  int32_t is_optional;  // The input may be left out. It is a state, or a stream's "stream_end".

  // Entry t of a stream's output comes, at the latest, with the inputs' entry t * stride + delay.
  // Both are 0 for an input, for a state, and if the model was not saved as a stream.
  double stream_stride;
  int64_t stream_delay;
} lodrt_spec;

// One level of a LoD: an offset for each sequence, starting at 0, and then the end of the last.
typedef struct lodrt_offsets {
  const int64_t* data;
  size_t size;
} lodrt_offsets;

// A view of rows in host memory. It owns nothing. A pointer to no elements may be null.
//   [[1 2] [] [3]]  ->  data {1, 2, 3}, rows 3, rank 0, lod {{0, 2, 2, 3}}, lod_level 1
typedef struct lodrt_tensor {
  const char* key;
  lodrt_dtype dtype;
  const void* data;  // Dense, in row-major order, and aligned for its dtype.
  int64_t rows;
  const int64_t* shape;  // Of one row.
  size_t rank;
  const lodrt_offsets* lod;  // Coarsest first. A level indexes the next, and the last one rows.
  size_t lod_level;
} lodrt_tensor;

// Such as "0.1.0".
const char* lodrt_version(void);

// The message of this thread's last failure, or "". It is valid until the thread's next failure.
const char* lodrt_last_error(void);

// Sets a flag for the whole process, as in ("num_threads", "1").
lodrt_status lodrt_set_flag(const char* name, const char* value);

// Applies the FLAGS_* environment variables, which the library does not read unasked.
lodrt_status lodrt_set_flags_from_environment(void);

// Loads a lodrt file, or a Fluid inference model by its folder or program file. `device` is "cpu"
// or "cuda". `parameters` is null, or a Fluid model's combined parameter file of an unusual name.
lodrt_status lodrt_model_load(const char* path, const char* device, const char* parameters,
                              lodrt_model** model);

// The same with a precision for its products: "float32", "bf16", "int8", or null for the file's
// own. `keep_float32` has `count` names of weights or layers that are exempt.
lodrt_status lodrt_model_load_with_precision(const char* path, const char* device,
                                             const char* parameters, const char* precision,
                                             const char* const* keep_float32, size_t count,
                                             lodrt_model** model);

// Each of the three functions that free takes null too.
void lodrt_model_free(lodrt_model* model);

// These return null past the last one. What they return is valid until the model is freed.
const lodrt_spec* lodrt_model_input(const lodrt_model* model, size_t index);
const lodrt_spec* lodrt_model_output(const lodrt_model* model, size_t index);
const char* lodrt_model_file(const lodrt_model* model, size_t index);  // Those it was read from.

// Writes the model as one lodrt file, in the precision that it was loaded with. That also converts
// a Fluid model.
lodrt_status lodrt_model_save(const lodrt_model* model, const char* path);

// Runs one batch. `inputs` has a tensor for each key, in any order. A state that it leaves out
// starts at zero. The result needs neither the inputs nor the model afterwards.
lodrt_status lodrt_model_run(const lodrt_model* model, const lodrt_tensor* inputs, size_t count,
                             lodrt_result** result);

// A view of one output, valid until the result is freed. That of a state is ready to be fed.
lodrt_status lodrt_result_get(const lodrt_result* result, const char* key, lodrt_tensor* tensor);

void lodrt_result_free(lodrt_result* result);

// Runs `size` bytes of JSON Lines as one batch, by the rules of lodrt-run. `results` gets a line
// for each sample, and then a zero byte. One bad line fails the whole call.
lodrt_status lodrt_model_run_json(const lodrt_model* model, const char* lines, size_t size,
                                  char** results);

void lodrt_text_free(char* text);

#ifdef __cplusplus
}
#endif

#endif  // LODRT_H_
