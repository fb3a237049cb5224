#pragma once

#include <memory>

#include "collector/access/access.h"
#include "collector/debug_files/debug_files.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace brazier {

// Gives agents the uploaded debug files. The references must outlive it.
std::unique_ptr<grpc::Service> MakeDebugFileService(const Access& access, DebugFileStore& files);

}  // namespace brazier
