// The field numbers from onnx.proto that we read, with one namespace for each message type.
#pragma once

namespace ortbench::onnx::field {

namespace model {
constexpr unsigned kGraph = 7, kFunctions = 25;
}
namespace function {
constexpr unsigned kNodes = 7;
}
namespace graph {
constexpr unsigned kNodes = 1, kWeights = 5, kInputs = 11, kOutputs = 12, kSparseWeights = 15;
}
namespace node {
constexpr unsigned kInputs = 1, kOutputs = 2, kOperator = 4, kAttributes = 5;
}
namespace attribute {
constexpr unsigned kTensor = 5, kGraph = 6, kTensors = 10, kGraphs = 11;
constexpr unsigned kSparseTensor = 22, kSparseTensors = 23;
}  // namespace attribute
namespace sparse_tensor {
constexpr unsigned kValues = 1, kIndices = 2;
}
namespace tensor {
constexpr unsigned kFloats = 4, kInt32s = 5, kStrings = 6, kInt64s = 7, kName = 8, kRawData = 9;
constexpr unsigned kDoubles = 10, kUint64s = 11, kExternalData = 13, kDataLocation = 14;
}  // namespace tensor
namespace entry {
constexpr unsigned kKey = 1, kValue = 2;
}
namespace value_info {
constexpr unsigned kName = 1, kType = 2;
}
namespace type {
constexpr unsigned kTensor = 1, kSequence = 4, kMap = 5, kOpaque = 7, kSparseTensor = 8;
constexpr unsigned kOptional = 9;
constexpr unsigned kElement = 1, kShape = 2;  // within a tensor, sequence or optional type
}  // namespace type
namespace shape {
constexpr unsigned kAxes = 1;
constexpr unsigned kSize = 1, kName = 2;  // within an axis
}  // namespace shape

}  // namespace ortbench::onnx::field
