#include "cli/support/perf_advice.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace brazier {
namespace {

struct Advice {
  absl::string_view commands, flags, text;  // the first two are parted by spaces
};

constexpr char kAll[] = "record top stat report script list";

// Of perf 6.1. The first row that fits is taken.
constexpr Advice kAdvice[] = {
    {"record top stat", "-G --all-cgroups --for-each-cgroup --namespaces",
     "use --container, --pod or --cgroup PATH; every sample has its container"},
    {"record stat", "--all-user --all-kernel", "add :u or :k to the event, as in -e cycles:u"},
    {"record", "--off-cpu --switch-events", "use -e off-cpu, or -e wall for running and waiting"},
    {"record", "--user-callchains --kernel-callchains",
     "stacks have both parts; --hide REGEX removes frames"},
    {"record stat", "-D --delay", "start the command first, and then give -p PID"},
    {"stat", "--timeout --interval-count", "use -d TIME"},
    {"record", "--max-size", "use -d TIME; a capture ends by itself at its limit of memory"},
    {"record",
     "--overwrite --switch-output --switch-output-event --switch-max-files --timestamp-filename "
     "--tail-synthesize -S --snapshot",
     "run 'brazier agent', and take the recent past with 'brazier record --last 5m'"},
    {"record stat", "--control", "--stop-on-stdin or a signal ends a recording"},
    {"record top", "-m --mmap-pages", "use --memory-limit, from which the rings are sized"},
    {"record", "--debuginfod", "set DEBUGINFOD_URLS"},
    {"record", "--exclude-perf", "use --filter 'comm != \"brazier\"'"},
    {"record", "--dry-run", "'brazier list' and 'brazier doctor' say what can be sampled"},
    {"record", "-s --stat -n --no-samples --running-time", "count with 'brazier stat'"},
    {"record", "--clang-opt --clang-path", "probe with -e kprobe:, uprobe: or usdt:"},
    {"record",
     "-T --timestamp -P --period -k --clockid -z --compression-level --timestamp-boundary "
     "--sample-identifier",
     "leave it out: a .data file is compressed, and has each sample's event, weight and Unix time"},
    {"record", "-B --no-buildid -N --no-buildid-cache --buildid-all --buildid-mmap --kcore",
     "leave it out: frames are named as they are recorded, and no cache is kept"},
    {"record top",
     "-r --realtime --affinity --aio --mmap-flush --no-buffering --threads --per-thread --synth "
     "--num-thread-synthesize --proc-map-timeout --no-bpf-event --strict-freq --overwrite",
     "leave it out: it tunes perf's own workings"},
    {"record report script", "--sample-cpu -C --cpu --socket-filter --show-cpu-utilization",
     "samples do not have their CPU; record with -C to take only some"},
    {"record top stat report", "--group --group-sort-idx", "give -e A,B; stat takes -e '{A,B}'"},
    {"stat", "-g", "use -e '{A,B}'"},
    {"record", "-R --raw-samples -I --intr-regs --user-regs",
     "samples have stacks but no fields or registers; --filter chooses hits by their fields"},
    {"record top report script",
     "-b --branch-any -j --branch-filter --branch-stack --branch-history --stitch-lbr "
     "--total-cycles "
     "-W --weight --data --phys-data --data-page-size --code-page-size --transaction --mem-mode "
     "--aux-sample --itrace --call-trace --call-ret-trace --insn-trace --xed --graph-function "
     "--max-blocks",
     "branch records, data addresses and hardware traces need perf; Brazier's stacks need none"},
    {"top report script",
     "-k --vmlinux --ignore-vmlinux --kallsyms -m --modules --demangle --no-demangle "
     "--demangle-kernel --full-source-path --show-kernel-path",
     "leave it out: names are found and demangled unasked; --symfs and --debug-dir say where"},
    {"record", "--vmlinux", "leave it out: the running kernel names its own functions"},
    {"top report",
     "-M --disassembler-style --asm-raw --source --objdump --prefix --prefix-strip --sym-annotate "
     "--percent-type",
     "use 'brazier annotate', or --sort srcline; instructions are not shown"},
    {"top", "-K --hide_kernel_symbols -U --hide_user_symbols", "use -e cpu:u or -e cpu:k"},
    {"top", "--comms --dsos --symbols",
     "use --comm NAME or --focus REGEX; on the screen, / filters rows"},
    {"top", "-z --zero", "use --window, or --stdio, whose tables each have their own samples"},
    {"top", "-f --count-filter --percent-limit", "use -E N"},
    {"top report", "-F --fields -w --column-widths -t --field-separator --show-total-period",
     "choose columns with --sort and -n; 'brazier fold' is for scripts"},
    {"top report", "--hierarchy", "use --sort with several keys, or 'brazier flame --group-by'"},
    {"top report", "-p --parent -x --exclude-other --symbol-filter",
     "use --focus REGEX, or --ignore"},
    {"top report", "-U --hide-unresolved --ignore-callees", "use --hide REGEX, or --frames"},
    {"report", "--percentage", "shares are of all samples; after --focus, of those that are left"},
    {"top", "--percentage", "shares are of the samples that are shown"},
    {"report", "-G --inverted", "use -g caller"},
    {"report", "--max-stack", "give it to 'brazier record' or 'brazier script'"},
    {"report", "--inline --no-inline", "leave it out: inlined calls are always shown"},
    {"report", "-T --threads --tasks", "use --sort pid"},
    {"report", "--time-quantum --ns", "use --time, or the heat map of 'brazier view'"},
    {"top report", "--tui --gtk --stdio-color --pretty --skip-empty --samples",
     "leave it out: a terminal gets the full screen unless --stdio is given"},
    {"top report script", "-f --force", "leave it out: any file that you can read is read"},
    {"report script", "-I --show-info --header --header-only --stats --mmaps",
     "'brazier script --header' prints a profile's events, times, losses and notes"},
    {"script", "-s --script -g --gen-script -l --list --dlfilter --dlarg --list-dlfilters",
     "pipe the text to your script, or read 'brazier convert --format pprof'"},
    {"script", "-a --all-cpus", "give it to 'brazier record'"},
    {"script", "--reltime --deltatime -L --Latency", "times are Unix seconds; --ns adds digits"},
    {"script", "--per-event-dump", "use -e EVENT"},
    {"script", "--stop-bt --addr-range", "use --hide REGEX, or --symbols"},
    {"script", "--guest-code --guestkallsyms --guestmodules --guestmount --guestvmlinux",
     "run Brazier within the guest"},
    {"top report script",
     "-d -D --debug-mode --dump-raw-trace --dump-unsorted-raw-trace --dump-symtab --disable-order "
     "--raw-trace --show-ref-call-graph --switch-on --switch-off --show-on-off-events "
     "--show-bpf-events --show-cgroup-events --show-lost-events --show-mmap-events "
     "--show-namespace-events --show-round-events --show-switch-events --show-task-events "
     "--show-text-poke-events",
     "a profile has only samples, which 'brazier script' prints; perf's other records need perf"},
    {"stat",
     "-A --no-aggr --per-core --per-die --per-node --per-socket --per-thread --percore-show-thread "
     "--no-merge --hybrid-merge --cputype",
     "counts are summed; count a part with -C CPUS or -t TID"},
    {"stat",
     "-M --metrics --metric-only --metric-no-group --metric-no-merge --topdown --td-level -T "
     "--transaction --smi-cost --iostat",
     "name the events with -e, or add the caches' with -d; a processor's own metrics need perf"},
    {"stat", "-B --big-num --no-big-num --scale --no-scale", "-x SEP and --json give bare numbers"},
    {"stat", "--append --log-fd --quiet", "use -o FILE, or redirect standard error"},
    {"stat", "--pre --post -S --sync", "run that in the shell, or within the command"},
    {"stat", "-n --null", "use -e task-clock"},
    {"stat", "--table --summary --no-csv-summary --interval-clear",
     "-r gives the mean of its runs, and -I only its intervals"},
    {"list", "-d --desc --no-desc --long-desc --details --deprecated --cputype",
     "it lists names, and whether each works here; 'perf list' has a processor's descriptions"},
    {kAll, "-v --verbose --debug", "set BRAZIER_DEBUG=1"},
};

bool Lists(absl::string_view words, absl::string_view word) {
  return absl::StrContains(absl::StrCat(" ", words, " "), absl::StrCat(" ", word, " "));
}

}  // namespace

absl::string_view PerfAdvice(absl::string_view command, absl::string_view flag) {
  for (const Advice& advice : kAdvice) {
    if (Lists(advice.commands, command) && Lists(advice.flags, flag)) return advice.text;
  }
  return "";
}

}  // namespace brazier
