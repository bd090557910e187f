#include "framework/feeds/feed.h"

#include <array>
#include <cmath>
#include <sstream>

#include "tests/framework/tagger.h"

namespace lodrt {
namespace {

// The smallest adapter: words such as [ ] 3 0.5 true null, and 'text for a string.
void Walk(const std::string& text, Feed& feed) {
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (word == "[") {
      feed.BeginList();
    } else if (word == "]") {
      feed.EndList();
    } else if (word == "true") {
      feed.Bool(true);
    } else if (word == "null") {
      feed.Reject(word);
    } else if (word.starts_with('\'')) {
      feed.String(word.substr(1));
    } else if (word.find('.') != word.npos) {
      feed.Float(std::stod(word));
    } else {
      feed.Integer(std::stoll(word));
    }
  }
}

std::vector<LoDTensor> FeedAll(const std::vector<InputSpec>& inputs,
                               const std::function<void(Feed&)>& give) {
  Feeds feeds(inputs);
  give(feeds.all().front());
  return feeds.Finish();
}

LoDTensor FeedText(const InputSpec& input, const std::string& text) {
  return FeedAll({input}, [&](Feed& feed) { Walk(text, feed); }).front();
}

InputSpec Input(DType dtype, int depth, Shape shape = {}, VocabularyPtr symbols = nullptr) {
  return {"x", {dtype, std::move(shape), depth}, "x", std::move(symbols)};
}

template <typename T>
std::vector<T> Elements(const LoDTensor& tensor) {
  return {tensor.data<T>(), tensor.data<T>() + tensor.size()};
}

TEST(Feed, KeepsEmptySequencesAtEveryLevel) {
  const InputSpec input = Input(DType::kFloat32, 2);
  const LoDTensor x = FeedText(input, "[ [ [ 1 2.5 ] [ 3 ] ] [ ] [ [ ] [ 4 ] ] ]");
  EXPECT_EQ(x.lod().ToString(), "[[2, 0, 2], [2, 1, 0, 1]]");
  EXPECT_EQ(Elements<float>(x), (std::vector<float>{1, 2.5, 3, 4}));
  EXPECT_EQ(FeedText(input, "[ ]").lod().ToString(), "[[], []]");
}

TEST(Feed, ReadsOneSourceAsWordsAndAsCharacters) {
  InputSpec words = Input(DType::kInt64, 1, {}, Symbols({"<unk>", "né"}));
  words.unknown = "<unk>";
  const InputSpec letters = Input(DType::kInt32, 2, {}, Symbols({"<pad>", "n", "é"}));
  const auto x = FeedAll({words, letters}, [](Feed& feed) { Walk("[ [ 'né 'é ' ] ]", feed); });
  EXPECT_EQ(Elements<int64_t>(x[0]), (std::vector<int64_t>{1, 0, 0}));
  EXPECT_EQ(Elements<int32_t>(x[1]), (std::vector<int32_t>{1, 2, 2}));
  EXPECT_EQ(x[1].lod().ToString(), "[[3], [2, 1, 0]]");
}

TEST(Feed, ReadsTheEndsOfEachRange) {
  const auto x = Elements<float>(
      FeedText(Input(DType::kFloat32, 0), "[ 'NaN 'Infinity '-Infinity 3.4028235e38 ]"));
  EXPECT_TRUE(std::isnan(x[0]) && x[1] == INFINITY && x[2] == -INFINITY && std::isfinite(x[3]));
  EXPECT_EQ(*FeedText(Input(DType::kInt32, 0), "[ -2147483648 ]").data<int32_t>(), INT32_MIN);
  EXPECT_EQ(*FeedText(Input(DType::kInt64, 0), "[ 9223372036854775807 ]").data<int64_t>(),
            INT64_MAX);
}

TEST(Feed, GivesThePathOfAFault) {
  const InputSpec ids = Input(DType::kInt32, 1);
  const InputSpec pairs = Input(DType::kFloat32, 0, {2});
  const InputSpec words = Input(DType::kInt64, 1, {}, Symbols({"a", "cat"}));
  const InputSpec letters = Input(DType::kInt64, 1, {}, Symbols({"a", "b"}));
  const std::tuple<InputSpec, const char*, const char*> cases[] = {
      {ids, "3", "x: expected lists nested 2 deep, but found the number 3"},
      {ids, "[ [ ] 3 ]", "x[1]: expected a list"},
      {ids, "[ [ ] [ ] [ [", "x[2][0]: expected an integer, but found a list"},
      {ids, "[ [ 1 1.0", "x[0][1]: expected an integer, but found the float 1.0"},
      {ids, "[ [ true", "found the bool true"},
      {ids, "[ [ null", "found null"},
      {ids, "[ [ 'NaN", "found the string \"NaN\""},
      {ids, "[ [ 2147483648", "x[0][0]: the number 2147483648 is out of range for int32"},
      {words, "[ [ 1.0e19", "out of range for int64"},
      {pairs, "[ [ 3.5e38", "out of range for float32"},
      {pairs, "[ [ 1 2 ] [ 3 ]", "x[1]: expected a list of length 2, but found one of length 1"},
      {Input(DType::kBool, 0), "[ true 0 2", "x[2]: expected a bool, 0 or 1"},
      {words, "[ [ 'a 'dog", "x[0][1]: \"dog\" is not one of the 2 symbols"},
      {words, "[ [ 'a\u0301", "is not one of the"},
      {words, "[ [ 2", "the id 2 is out of range"},
      {words, "[ [ -1", "the id -1 is out of range"},
      {words, "[ 'a", "x[0]: expected a list, but found the string"},
      {letters, "[ 'abc", "x[0][2]: \"c\" is not one"},
      {letters, "[ 'a\xff", "not valid UTF-8"},
  };
  for (const auto& bad : cases) {
    EXPECT_TRUE(FailsWith([&] { FeedText(std::get<0>(bad), std::get<1>(bad)); }, std::get<2>(bad)));
  }
}

TEST(Feed, SharesOrConvertsArrays) {
  const std::array<int64_t, 4> data = {1, 0, 2, 1};
  const auto give = [&](const Shape& sizes) {
    return [&data, sizes](Feed& feed) { feed.Array(DType::kInt64, sizes, Borrow(data.data())); };
  };
  const auto x = FeedAll({Input(DType::kInt64, 1), Input(DType::kFloat32, 0, {2})}, give({2, 2}));
  EXPECT_EQ(x[0].data<int64_t>(), data.data());
  EXPECT_EQ(x[0].lod().ToString(), "[[2, 2]]");
  EXPECT_EQ(Elements<float>(x[1]), (std::vector<float>{1, 0, 2, 1}));

  const auto nested = FeedAll({Input(DType::kInt64, 1, {2})}, [&](Feed& feed) {
    feed.BeginList();
    for (const Shape& sizes : {Shape{2, 2}, Shape{0}, Shape{1, 2}}) give(sizes)(feed);
    feed.EndList();
  });
  EXPECT_EQ(nested[0].lod().ToString(), "[[2, 0, 1]]");
  EXPECT_EQ(Elements<int64_t>(nested[0]), (std::vector<int64_t>{1, 0, 2, 1, 1, 0}));

  EXPECT_TRUE(FailsWith(
      [&] {
        FeedAll({Input(DType::kInt64, 1, {2})}, give({2, 2}));
      },
      "found an array of shape (2, 2)"));
  EXPECT_TRUE(FailsWith(
      [&] {
        FeedAll({Input(DType::kInt64, 1, {}, Symbols({"a", "b"}))}, give({2, 2}));
      },
      "x[1][0]: the id 2"));
}

TEST(Feed, NeedsEveryKeyWithEquallyManySamples) {
  const std::vector<InputSpec> inputs = {Input(DType::kInt64, 0),
                                         {"y", {DType::kBool, {}, 0}, "y"}};
  EXPECT_TRUE(FailsWith([&] { FeedAll(inputs, [](Feed& feed) { Walk("[ ]", feed); }); },
                        "The feed \"y\" is missing"));
  Feeds feeds(inputs);
  Walk("[ 1 2 ]", *feeds.Find("x"));
  Walk("[ true ]", *feeds.Find("y"));
  EXPECT_TRUE(FailsWith([&] { feeds.Finish(); }, "have 2 and 1 samples"));
}

TEST(Vocabulary, RefusesAnAmbiguousList) {
  EXPECT_TRUE(FailsWith([] { Symbols({}); }, "empty"));
  EXPECT_TRUE(FailsWith([] { Symbols({"a", "b", "a"}); }, "twice, at positions 0 and 2"));
  EXPECT_TRUE(Symbols({"<", "<unk>", "語"})->spells_characters());
  EXPECT_FALSE(Symbols({"a", "<b"})->spells_characters());
}

}  // namespace
}  // namespace lodrt
