#include "operators/structured/ctc_prefix_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <tuple>
#include <utility>

#include "operators/primitives/search.h"
#include "platform/interrupt.h"

namespace lodrt {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr int64_t kNone = -1;

// log(exp(a) + exp(b))
double LogAdd(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kNever ? a : a + std::log1p(std::exp(b - a));
}

// Every list of labels that has been in the beam. Equal lists are one node, and node 0 is empty.
class PrefixTree {
 public:
  struct Node {
    int64_t parent, label;
    int64_t first_child = kNone;
    int64_t next_sibling = kNone;
    int64_t place = kNone;  // In the beam.
  };

  Node& operator[](int64_t node) { return nodes_[node]; }

  int64_t Extended(int64_t parent, int64_t label) {
    for (int64_t n = nodes_[parent].first_child; n != kNone; n = nodes_[n].next_sibling) {
      if (nodes_[n].label == label) return n;
    }
    nodes_.push_back({parent, label, kNone, nodes_[parent].first_child});
    return nodes_[parent].first_child = std::ssize(nodes_) - 1;
  }

  Indices Labels(int64_t node) const {
    Indices labels;
    for (; node != 0; node = nodes_[node].parent) labels.push_back(nodes_[node].label);
    std::ranges::reverse(labels);
    return labels;
  }

 private:
  CappedVector<Node> nodes_ = {Node{kNone, kNone, kNone, kNone, 0}};
};

// Its alignments are summed in two groups, since a repeated label starts anew only after a blank.
struct Prefix {
  int64_t node;
  double ending_in_blank, ending_in_label, total;
};

// The prefix at `place` in the beam, as it is or with one more label.
struct Candidate {
  int64_t place, label;
  double ending_in_blank, ending_in_label;
  double total = LogAdd(ending_in_blank, ending_in_label);
};

bool Precedes(const Candidate& a, const Candidate& b) {
  if (IsBetter(a.total, b.total)) return true;
  return !IsBetter(b.total, a.total) && std::tie(a.place, a.label) < std::tie(b.place, b.label);
}

template <typename T>
class Search {
 public:
  explicit Search(const CtcSearchOptions& options) : options_(options) {
    for (int64_t label = 0; label < options.classes; ++label) {
      if (label != options.blank) labels_.push_back(label);
    }
  }

  void Advance(const T* frame) {
    candidates_.clear();
    OfferUnchanged(frame);
    OfferExtended(frame);
    std::erase_if(candidates_, [](const Candidate& each) { return each.total == kNever; });
    const int64_t kept = std::min(std::ssize(candidates_), options_.beam_size);
    std::ranges::partial_sort(candidates_, candidates_.begin() + kept, Precedes);

    CappedVector<Prefix> next;
    for (const Candidate& each : std::span(candidates_).first(kept)) {
      const int64_t node = beam_[each.place].node;
      next.push_back({each.label == kNone ? node : tree_.Extended(node, each.label),
                      each.ending_in_blank, each.ending_in_label, each.total});
    }
    for (const Prefix& prefix : beam_) tree_[prefix.node].place = kNone;
    beam_ = std::move(next);
    for (int64_t place = 0; place < kept; ++place) tree_[beam_[place].node].place = place;
  }

  CappedVector<CtcHypothesis> Results() const {
    CappedVector<CtcHypothesis> results;
    for (const Prefix& prefix :
         std::span(beam_).first(std::min(std::ssize(beam_), options_.n_best)))
      results.push_back({tree_.Labels(prefix.node), prefix.total});
    return results;
  }

 private:
  // The alignments of `prefix` after which `label` is a new one, and no repeat.
  double Before(int64_t label, const Prefix& prefix) {
    return label == tree_[prefix.node].label ? prefix.ending_in_blank : prefix.total;
  }

  // A prefix stays by a blank or a repeat, and is also reached from its parent, if that is there.
  void OfferUnchanged(const T* frame) {
    in_beam_.clear();
    for (int64_t place = 0; place < std::ssize(beam_); ++place) {
      const Prefix& prefix = beam_[place];
      const PrefixTree::Node& node = tree_[prefix.node];
      double by_label = prefix.ending_in_label;
      if (prefix.node != 0) {
        if (const int64_t parent = tree_[node.parent].place; parent != kNone) {
          by_label = LogAdd(by_label, Before(node.label, beam_[parent]));
          in_beam_.emplace_back(parent, node.label);
        }
        by_label += frame[node.label];
      }
      candidates_.push_back({place, kNone, prefix.total + frame[options_.blank], by_label});
    }
    std::ranges::sort(in_beam_);
  }

  // Only the frame's best labels can enter: enough to fill the beam if one of them is a repeat.
  void OfferExtended(const T* frame) {
    const int64_t count = std::min(std::ssize(labels_) - 1, options_.beam_size) + 1;
    std::ranges::partial_sort(labels_, labels_.begin() + count, [&](int64_t a, int64_t b) {
      return IsBetter(frame[a], frame[b]) || (!IsBetter(frame[b], frame[a]) && a < b);
    });
    for (int64_t place = 0; place < std::ssize(beam_); ++place) {
      CheckInterrupt();
      for (const int64_t label : std::span(labels_).first(count)) {
        if (!std::ranges::binary_search(in_beam_, std::pair(place, label)))
          candidates_.push_back({place, label, kNever, Before(label, beam_[place]) + frame[label]});
      }
    }
  }

  const CtcSearchOptions options_;
  Indices labels_;  // All but the blank.
  PrefixTree tree_;
  CappedVector<Prefix> beam_ = {Prefix{0, 0, kNever, 0}};
  CappedVector<Candidate> candidates_;
  CappedVector<std::pair<int64_t, int64_t>> in_beam_;  // Each a place, and a label that extends it.
};

}  // namespace

template <typename T>
CappedVector<CtcHypothesis> SearchCtcPrefixes(const T* scores, int64_t frames,
                                              const CtcSearchOptions& options) {
  Search<T> search(options);
  for (int64_t frame = 0; frame < frames; ++frame) search.Advance(scores + frame * options.classes);
  return search.Results();
}

template CappedVector<CtcHypothesis> SearchCtcPrefixes(const float*, int64_t,
                                                       const CtcSearchOptions&);
template CappedVector<CtcHypothesis> SearchCtcPrefixes(const double*, int64_t,
                                                       const CtcSearchOptions&);

}  // namespace lodrt
