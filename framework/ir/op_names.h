#pragma once

#include <string>

#include "framework/ir/program.h"

// How errors, profiles and pictures speak of an operator.
namespace lodrt {

// Its type, or that of the operator which the user wrote if it stands for one.
std::string UsersName(const Op& op);

// Such as " (built at model.py:12)". Empty if the line is unknown, or call_stack_level is 0.
std::string BuiltAt(const Origin& origin);

// Its type, with its parts if it is fused: "row_program{add, tanh}".
std::string TypeWithParts(const Op& op);

// The lines of all its parts: "model.py:12, gradient of model.py:14".
std::string SourceLines(const Op& op);

}  // namespace lodrt
