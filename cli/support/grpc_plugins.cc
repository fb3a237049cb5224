// Brazier dials gRPC only by DNS names. This takes the place of gRPC's list of its xDS plug-ins, as
// its own build without xDS does, so the linker leaves out that client and its messages.

// NOLINTNEXTLINE(readability-identifier-naming): gRPC's name
namespace grpc_core {

class CoreConfiguration {
 public:
  class Builder;
};

void RegisterExtraFilters(CoreConfiguration::Builder* /*builder*/) {}

}  // namespace grpc_core
