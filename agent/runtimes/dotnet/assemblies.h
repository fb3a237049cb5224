// The assemblies of one process, and their PDBs.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/processes/process_image.h"
#include "agent/runtimes/dotnet/layout.h"
#include "agent/runtimes/dotnet/pdb.h"
#include "agent/runtimes/dotnet/pe_image.h"
#include "agent/runtimes/process_handle.h"

namespace brazier {

class Assemblies {
 public:
  struct Method {
    std::string name;
    SharedText module;
    std::vector<SequencePoint> points;
  };

  Assemblies(ProcessHandle& process, const DotnetLayout& layout)
      : process_(process), layout_(layout) {}

  // `program` is the file that holds the runtime. A single-file program's PDBs lie beside that.
  void SetFiles(const ProcessImage& image, std::string program) {
    view_ = image.view;
    container_ = image.container;
    program_ = std::move(program);
  }

  // `module` is the address of a Module, and `generation` tells it from others that had that. `row`
  // is one of its MethodDef.
  std::optional<Method> Read(uint64_t module, uint64_t generation, uint32_t row);

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  struct Assembly {
    PeImage image;
    SharedText path;
    std::string pdb_path;         // empty once it is known not to be there
    uint64_t next_inflation = 0;  // of an embedded PDB that the cache has lost
  };

  Assembly* Find(const Key& key);
  uint64_t FileOf(uint64_t module);
  uint64_t BaseOf(uint64_t module);
  std::string PathOf(uint64_t module);
  Method ReadEmitted(uint64_t module, uint32_t row);
  std::vector<SequencePoint> ReadPoints(const Key& key, Assembly& assembly, uint32_t row);

  ProcessHandle& process_;
  RemoteMemory& memory_ = process_.memory();
  const DotnetLayout& layout_;
  std::shared_ptr<FileView> view_;
  std::shared_ptr<const ContainerRef> container_;
  std::string program_;
  NameCache::Table<Assembly> assemblies_{process_.cache()};
  NameCache::Table<std::string> embedded_pdbs_{process_.cache()};
};

}  // namespace brazier
