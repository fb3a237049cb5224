"""The end-to-end tests themselves, run in guests: on other kernels, and on cgroup v1 and v2."""

import pytest
from rigs.guest import Guest

NATIVE = ["test_record.py::test_one_of_two_containers"]
EVENTS = ["test_events.py::test_every_system_call_is_counted_at_its_site",
          "test_events.py::test_a_period_takes_one_hit_in_so_many",
          "test_events.py::test_probes_go_by_the_containers_own_path",
          "test_events.py::test_a_kprobe",
          "test_waits.py::test_a_thousand_blocked_threads_all_keep_their_stacks",
          "test_waits.py::test_an_uninterruptible_wait_is_disk[at random]"]
CGROUPS = ["test_record.py::test_a_container_that_starts_later_is_followed",
           "test_ps.py::test_lists_the_busiest_first_with_both_pids",
           "test_stat.py::test_a_container_has_its_limits_and_throttling",
           "test_waits.py::test_throttled_time_agrees_with_the_cgroup[at random]",
           "test_agent.py::test_a_trigger_fires_once_and_cools_down"]
MEMORY = ["test_resident.py::test_a_kill_leaves_a_capture[c]",
          "test_resident.py::test_pages_count_while_they_are_in_memory[give_back touch_again]"]
PROBES = ["test_leaks.py::test_few_calls_are_counted_exactly_through_every_function[glibc]"]
AGENT = ["test_agent.py::test_the_spool_outlives_the_agent"]

CASES = {
    ("amd64-5.10", "v1"): NATIVE + EVENTS + CGROUPS + AGENT + MEMORY,
    ("amd64-6.1", "v2"): NATIVE + EVENTS + MEMORY,
    ("amd64-6.12", "v2"): NATIVE + PROBES,
    ("amd64-newest", "v2"): NATIVE + EVENTS + CGROUPS + AGENT + MEMORY,
}


@pytest.mark.parametrize("kernel, cgroups", CASES)
def test_cases(kernel, cgroups, tmp_path):
    # The cases take a program's start to be brief, so the guest seems to run at 1 GHz.
    with Guest(kernel, tmp_path, cgroups=cgroups,
               qemu=["-smp", "1", "-icount", "shift=0"]) as guest:
        guest.pytest(*CASES[kernel, cgroups])
