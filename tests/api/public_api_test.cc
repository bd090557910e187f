#include <fmt/format.h>
#include <gmock/gmock.h>

#include <thread>

#include "api/lodrt.hpp"
#include "framework/files/model_file.h"
#include "tests/framework/tagger.h"

namespace lodrt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

template <typename T>
std::vector<T> Elements(const lodrt_tensor& tensor) {
  const auto* first = static_cast<const T*>(tensor.data);
  return {first, first + tensor.rows * NumElements({tensor.shape, tensor.rank})};
}

// Three sentences, of which the second is empty.
struct Words {
  explicit Words(int64_t length) : offsets{0, length, length, length + 2} {
    for (int64_t i = 0; i < offsets.back(); ++i) ids.push_back(i * length % 3);
  }

  lodrt_tensor tensor() const {
    return {"words", LODRT_INT64, ids.data(), std::ssize(ids), nullptr, 0, &level, 1};
  }

  std::vector<int64_t> ids;
  std::vector<int64_t> offsets;
  lodrt_offsets level = {offsets.data(), offsets.size()};
};

class PublicApiTest : public FolderTest {
 protected:
  PublicApiTest() {
    Tagger tagger;
    const Var table =
        tagger.builder.Emit("lod_rank_table", {tagger.scores}, {{"level", int64_t{0}}});
    tagger.outputs.insert(tagger.outputs.end(), {{"ranks", table}, {"table", tagger.table}});
    StateStore state(Cpu(), /*seed=*/5);
    SaveModel(path_, *tagger.program, tagger.outputs, state);
  }
};

void ExpectFailure(const std::function<void()>& call, lodrt_status status, const char* text) {
  try {
    call();
    ADD_FAILURE() << "no error: " << text;
  } catch (const Exception& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    EXPECT_THAT(error.what(), HasSubstr(text));
  }
}

TEST_F(PublicApiTest, LoadsInAPrecision) {
  const std::string narrow = LODRT_SOURCE_DIR "/tests/formats/format_1_int8/model.lodrt";
  std::string line = R"({"ids": 3, "x": [1)";
  for (int i = 1; i < 125; ++i) line += ", 0.3";
  line += "]}";
  const auto run = [&](const std::string& precision, const std::vector<std::string>& kept = {}) {
    return Model(narrow, "cpu", "", precision, kept).RunJson(line);
  };
  EXPECT_EQ(run(""), run("int8"));
  EXPECT_NE(run("int8"), run("float32"));
  EXPECT_EQ(run("int8", {"weights", "transposed"}), run("float32"));
  ExpectFailure([&] { run("int4"); }, LODRT_ERROR_VALUE, "no precision");
  ExpectFailure([&] { run("int8", {"nothing"}); }, LODRT_ERROR_VALUE, "no weight or layer");

  lodrt_model* model = nullptr;
  const char* const no_name = nullptr;
  for (const char* const* names : {&no_name, static_cast<const char* const*>(nullptr)}) {
    EXPECT_EQ(
        lodrt_model_load_with_precision(narrow.c_str(), "cpu", nullptr, "int8", names, 1, &model),
        LODRT_ERROR_VALUE);
    EXPECT_THAT(lodrt_last_error(), HasSubstr("keep_float32"));
  }
}

TEST_F(PublicApiTest, DescribesTheModel) {
  const Model model(path_);
  EXPECT_THAT(model.files(), ElementsAre(path_));
  ASSERT_EQ(model.inputs().size(), 1);
  const lodrt_spec& words = *model.inputs()[0];
  EXPECT_STREQ(words.key, "words");
  EXPECT_EQ(std::tuple(words.dtype, words.rank, words.lod_level, words.is_state),
            std::tuple(LODRT_INT64, 0, 1, 0));
  ASSERT_EQ(words.symbol_count, 3);
  EXPECT_EQ(std::string_view(words.symbols[2].data, words.symbols[2].size), "cat");
  std::vector<lodrt_kind> kinds;
  for (const lodrt_spec* output : model.outputs()) kinds.push_back(output->kind);
  EXPECT_THAT(kinds, ElementsAre(LODRT_KIND_BATCH, LODRT_KIND_BATCH, LODRT_KIND_RANK_TABLE,
                                 LODRT_KIND_ROWLESS));
}

TEST_F(PublicApiTest, AResultOutlivesItsModelAndInputs) {
  const Result result = Model(path_).Run({Words(1).tensor()});
  const lodrt_tensor tags = result.Get("tags");
  ASSERT_EQ(tags.lod_level, 1);
  EXPECT_THAT(std::vector(tags.lod[0].data, tags.lod[0].data + tags.lod[0].size),
              ElementsAre(0, 1, 1, 3));
  EXPECT_THAT(Elements<int64_t>(result.Get("ranks")), ElementsAre(2, 2, 0, 1, 1, 0));
  const std::vector<float> last = Elements<float>(result.Get("last"));
  ASSERT_EQ(last.size(), 6);
  EXPECT_EQ(last[2], 0.5);  // An empty sentence ends in the state that it starts in.
  EXPECT_EQ(result.Get("table").rows, 1);
  ExpectFailure([&] { result.Get("tag"); }, LODRT_ERROR_KEY, "no output \"tag\"");
}

TEST_F(PublicApiTest, ABatchOfNoneNeedsNoData) {
  const int64_t zero = 0;
  const lodrt_offsets level = {&zero, 1};
  const Model model(path_);
  const Result result = model.Run({{"words", LODRT_INT64, nullptr, 0, nullptr, 0, &level, 1}});
  EXPECT_EQ(result.Get("last").rows, 0);
  EXPECT_EQ(model.RunJson({}), "");
}

TEST_F(PublicApiTest, EightThreadsGetTheSerialResults) {
  const Model serial(path_);
  const Model shared(path_);  // Its first runs race too.
  std::vector<std::function<void()>> jobs;
  for (int length = 1; length <= 8; ++length) {
    const Result expected = serial.Run({Words(length).tensor()});
    const std::string line = fmt::format(R"({{"words": [{}]}})", fmt::join(Words(length).ids, ","));
    jobs.emplace_back([&shared, length, expected, line, answer = serial.RunJson(line)] {
      for (int run = 0; run < 50; ++run) {
        const Result result = shared.Run({Words(length).tensor()});
        EXPECT_EQ(Elements<float>(result.Get("last")), Elements<float>(expected.Get("last")));
        EXPECT_EQ(shared.RunJson(line), answer);
        const std::string key = std::to_string(length);
        ExpectFailure([&] { result.Get(key); }, LODRT_ERROR_KEY, key.c_str());
      }
    });
  }
  const std::vector<std::jthread> threads(jobs.begin(), jobs.end());
}

TEST_F(PublicApiTest, ABadTensorIsNamed) {
  const Model model(path_);
  const Words words(1);
  const auto expect = [&](const auto& spoil, lodrt_status status, const char* text) {
    lodrt_tensor tensor = words.tensor();
    spoil(tensor);
    ExpectFailure([&] { model.Run({tensor}); }, status, text);
  };
  const std::array<int64_t, 3> wrong = {-1, 0, 3};
  const auto* odd = reinterpret_cast<const char*>(wrong.data()) + 1;
  expect([](auto& t) { t.key = nullptr; }, LODRT_ERROR_VALUE, "`key` is null");
  expect([](auto& t) { t.key = "word"; }, LODRT_ERROR_KEY, "The keys are \"words\"");
  expect([](auto& t) { t.dtype = 5; }, LODRT_ERROR_VALUE, "words: 5 is not a dtype");
  expect([](auto& t) { t.dtype = LODRT_FLOAT64; }, LODRT_ERROR_TYPE, "words[0][0]: expected");
  expect([](auto& t) { t.data = nullptr; }, LODRT_ERROR_VALUE, "`data` is null");
  expect([&](auto& t) { t.data = odd; }, LODRT_ERROR_VALUE, "not aligned");
  expect([&](auto& t) { t.data = wrong.data(); }, LODRT_ERROR_INDEX, "the id -1");
  expect([](auto& t) { t.rows = -1; }, LODRT_ERROR_VALUE, "`rows` is -1");
  expect([](auto& t) { t.rows = 2; }, LODRT_ERROR_VALUE, "end at 3, but there are 2 rows");
  expect([](auto& t) { t.rank = 1; }, LODRT_ERROR_VALUE, "`shape` is null");
  expect([](auto& t) { t.rank = 9; }, LODRT_ERROR_VALUE, "the limit is 8");
  expect([](auto& t) { t.lod = nullptr; }, LODRT_ERROR_VALUE, "`lod` is null");
  expect([](auto& t) { t.lod_level = 0; }, LODRT_ERROR_VALUE, "under 1 LoD level");
  expect([](auto& t) { t.lod_level = 33; }, LODRT_ERROR_VALUE, "the limit is 32");
  ExpectFailure([&] { model.Run({}); }, LODRT_ERROR_KEY, "\"words\" is missing");
  ExpectFailure([&] { model.Run({words.tensor(), words.tensor()}); }, LODRT_ERROR_VALUE, "once");
}

TEST_F(PublicApiTest, JsonLinesMayBeUntidyAndABadOneIsNumbered) {
  const Model model(path_);
  const std::string clean = model.RunJson("{\"words\":[1]}\n{\"words\":[]}\n");
  EXPECT_THAT(clean, StartsWith("{\"tags\":[\""));
  EXPECT_EQ(std::ranges::count(clean, '\n'), 2);
  EXPECT_EQ(model.RunJson("\xEF\xBB\xBF\r\n{\"words\":[\"a\"]}\r\n \n{\"words\":[]}"), clean);
  ExpectFailure([&] { model.RunJson("{\"words\":[]}\n\n{}"); }, LODRT_ERROR_KEY, "line 3: ");
}

TEST_F(PublicApiTest, AFailureClearsTheResultAndNullIsNoCrash) {
  auto* model = reinterpret_cast<lodrt_model*>(this);
  EXPECT_EQ(lodrt_model_load((path_ + "x").c_str(), "cpu", nullptr, &model), LODRT_ERROR_FILE);
  EXPECT_EQ(model, nullptr);
  EXPECT_THAT(lodrt_last_error(), HasSubstr("No such file"));

  lodrt_result* result = nullptr;
  lodrt_tensor tensor;
  char* text = nullptr;
  EXPECT_EQ(lodrt_model_load(path_.c_str(), "cpu", nullptr, nullptr), LODRT_ERROR_VALUE);
  EXPECT_EQ(lodrt_model_load(nullptr, nullptr, nullptr, &model), LODRT_ERROR_VALUE);
  EXPECT_EQ(lodrt_model_run(nullptr, nullptr, 0, &result), LODRT_ERROR_VALUE);
  EXPECT_EQ(lodrt_model_run_json(nullptr, nullptr, 1, &text), LODRT_ERROR_VALUE);
  EXPECT_EQ(lodrt_model_save(nullptr, nullptr), LODRT_ERROR_VALUE);
  EXPECT_EQ(lodrt_result_get(nullptr, nullptr, &tensor), LODRT_ERROR_VALUE);
  EXPECT_EQ(lodrt_set_flag(nullptr, nullptr), LODRT_ERROR_VALUE);
  EXPECT_EQ(lodrt_model_input(nullptr, 0), nullptr);
  lodrt_model_free(nullptr);
  lodrt_result_free(nullptr);
  lodrt_text_free(nullptr);
}

TEST_F(PublicApiTest, FlagsReachARunAndTheModelOutlivesAFailure) {
  const Model model(path_);
  const Words many(1 << 18);
  setenv("FLAGS_cpu_memory_limit_mb", "1", /*overwrite=*/1);
  EXPECT_EQ(lodrt_set_flags_from_environment(), LODRT_OK);
  unsetenv("FLAGS_cpu_memory_limit_mb");
  ExpectFailure([&] { model.Run({many.tensor()}); }, LODRT_ERROR_MEMORY, "cpu_memory_limit_mb");
  SetFlag("cpu_memory_limit_mb", "0");
  EXPECT_NO_THROW(model.Run({many.tensor()}));
  ExpectFailure([] { SetFlag("num_threads", "-1"); }, LODRT_ERROR_VALUE, "num_threads");
  EXPECT_THAT(lodrt_version(), testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
}

}  // namespace
}  // namespace lodrt
