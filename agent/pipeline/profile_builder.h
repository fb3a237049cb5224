#pragma once

#include <atomic>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "agent/pipeline/accumulators.h"
#include "agent/pipeline/oom_kill.h"
#include "agent/pipeline/request_budget.h"
#include "agent/pipeline/runtime_notes.h"
#include "agent/pipeline/sample_in_flight.h"
#include "profile/profile.h"

namespace brazier {

// Gathers one recording's named samples until they are taken. Thread-safe.
class ProfileBuilder {
 public:
  struct Options {
    Series series;  // each sample's is this with its labels added
    size_t max_stack = 0;
    size_t max_bytes = 0;
    bool continuous = false;
    bool needs_container = false;
    bool hits = false;  // of an event that may come in bursts
    std::function<bool(const ContainerRef&, const std::string&)> allows;  // may be null
    std::function<void(const OomKill&)> on_kill;  // for the pipeline to call
  };

  ProfileBuilder(Options options, std::unique_ptr<Accumulator> accumulator);

  const Options& options() const { return options_; }

  // `stack` is innermost first. `time` is in Unix nanoseconds.
  void Add(const SampleInFlight& sample, int64_t time, absl::Span<const SharedNames> stack);

  void Drop(const std::string& reason, int64_t samples);
  void Note(const std::string& name, const std::string& text);

  // As the accumulator's.
  WaitGuidance Guide();
  void AddSwept(absl::Span<const bz_swept> swept);

  // These fix the start of the first profile, and the end of the last.
  void Begin();
  void End();

  Profile Take();

  int64_t samples() const { return samples_; }

 private:
  using FrameIds = absl::InlinedVector<FrameId, 4>;

  void Append(const SampleInFlight& sample, int64_t time, Accumulator::Entry entry);
  void AppendSpan(Sample whole, int64_t ended_before);
  const FrameIds& Intern(const SharedNames& names);
  void Forget();
  SeriesId SeriesOf(const SampleInFlight& sample);
  AttributesId AttributesOf(const SampleInFlight& sample, const Accumulator::Entry& entry);

  const Options options_;
  const std::unique_ptr<Accumulator> accumulator_;
  std::atomic<int64_t> samples_ = 0;
  std::mutex mutex_;
  Profile profile_;
  RuntimeNotes runtime_notes_;
  RequestBudget request_budget_{options_.max_bytes / 2};
  int64_t start_time_ = 0;  // of the first profile
  int64_t end_time_ = 0;
  int64_t kills_ = 0;
  // These two hold their keys, so that an address cannot come to mean something else.
  absl::flat_hash_map<SharedNames, FrameIds> frames_;
  absl::flat_hash_map<
      std::tuple<std::shared_ptr<const ContainerRef>, std::shared_ptr<const Publication>, StringId>,
      SeriesId>
      series_ids_;
  absl::flat_hash_map<const void*, StringId> strings_;  // by identity; `frames_` holds them
  std::vector<FrameId> scratch_;
};

}  // namespace brazier
