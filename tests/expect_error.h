#pragma once

#include <gmock/gmock.h>

#include "platform/error.h"

// Expects `statement` to throw a lodrt::Error whose message contains `text`.
#define EXPECT_LODRT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; },           \
              ::testing::ThrowsMessage<::lodrt::Error>(::testing::HasSubstr(text)))
