#pragma once

#include <functional>
#include <string_view>

#include "framework/feeds/feed.h"

namespace lodrt {

// Adds the sample of one JSON object to `feeds`, which takes samples one at a time. It skips keys
// that no input reads. It builds no document and does not recurse, so any nesting is safe.
void ReadSample(std::string_view line, Feeds& feeds);

// Adds the elements of one JSON value to `feed`, however they are nested. It leaves the lists to
// `before_each`, for a format that gives the shape apart from the data.
void ReadElements(std::string_view value, Feed& feed, const std::function<void()>& before_each);

}  // namespace lodrt
