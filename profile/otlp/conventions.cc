#include "profile/otlp/conventions.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "profile/label_names.h"

namespace brazier::otlp {
namespace {

struct Convention {
  const char* label;
  const char* attribute;
};

// A label is written under its first attribute that applies, and read from the first that is there.
constexpr Convention kConventions[] = {
    {"service_name", "service.name"},
    {"node", "k8s.node.name"},
    {"node", "host.name"},
    {"namespace", "k8s.namespace.name"},
    {"pod", "k8s.pod.name"},
    {"pod_uid", "k8s.pod.uid"},
    {"container", "k8s.container.name"},
    {"container", "container.name"},
    {"container_id", "container.id"},
    {"image", "container.image.name"},
    {"image_digest", "oci.manifest.digest"},
    {"process", "process.executable.name"},
};

// The label `workload` does not say which of these it is, so they are only read.
constexpr const char* kWorkloads[] = {"k8s.deployment.name", "k8s.statefulset.name",
                                      "k8s.daemonset.name", "k8s.cronjob.name", "k8s.job.name"};

// These would make a series of each process, and may hold secrets.
constexpr const char* kLeftOut[] = {kProcessId, "process.parent_pid", "process.command_line",
                                    "process.command_args"};

void Rename(Labels& from, const std::string& old_name, Labels& to, const std::string& new_name) {
  if (auto entry = from.extract(old_name)) to.try_emplace(new_name, std::move(entry.mapped()));
}

}  // namespace

Attributes AttributesOf(const Labels& labels) {
  Attributes attributes;
  Labels rest = labels;
  const bool in_pod = labels.contains("pod_uid") || labels.contains("pod");
  // A colon before the last slash is a registry's port, and one after an @ is a digest's.
  if (const auto image = rest.find("image"); image != rest.end()) {
    const size_t colon = image->second.find(':', image->second.rfind('/') + 1);
    if (colon != std::string::npos && !absl::StrContains(image->second, '@')) {
      attributes[kImageTags] = image->second.substr(colon + 1);
      image->second.resize(colon);
    }
  }
  for (const auto& [label, attribute] : kConventions) {
    if (in_pod || !absl::StartsWith(attribute, "k8s.")) Rename(rest, label, attributes, attribute);
  }
  // A label may have an attribute's name already, as a process's own `service.name` does.
  attributes.merge(rest);
  for (auto& [taken, value] : rest) {
    std::string name = taken;
    while (attributes.contains(name)) name += '_';
    attributes[name] = std::move(value);
  }
  return attributes;
}

Labels LabelsOf(Attributes attributes) {
  Labels labels;
  for (const auto& [label, attribute] : kConventions) {
    if (!attributes.contains(attribute)) continue;
    Rename(attributes, attribute, labels, label);
    Rename(attributes, std::string(attribute) + '_', labels, attribute);
  }
  for (const char* attribute : kWorkloads) Rename(attributes, attribute, labels, "workload");
  if (const auto tag = attributes.extract(kImageTags); tag && labels.contains("image")) {
    labels["image"] += ":" + tag.mapped();
  }
  for (const char* attribute : kLeftOut) attributes.erase(attribute);
  for (auto& [key, value] : attributes) labels.try_emplace(LabelNameOf(key), std::move(value));
  return labels;
}

bool NamesLabel(absl::string_view attribute) {
  return std::ranges::any_of(kConventions,
                             [&](const Convention& each) { return each.attribute == attribute; });
}

FrameKind FrameKindOf(absl::string_view type) {
  const auto* found = std::ranges::find(kFrameKinds, type, &FrameKindNames::otlp);
  const bool known = !type.empty() && found != std::end(kFrameKinds);
  return known ? static_cast<FrameKind>(found - kFrameKinds) : FrameKind::kNative;
}

std::string SampleType(const std::string& event) {
  return absl::StrReplaceAll(event, {{"-", "_"}, {":", "_"}});
}

std::string EventOf(absl::string_view sample_type) {
  return std::string(sample_type == "off_cpu" ? "off-cpu" : sample_type);
}

}  // namespace brazier::otlp
