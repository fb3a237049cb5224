// --frames, names with paths, and the cause of a change.
#include <rapidcheck.h>

#include "absl/strings/str_join.h"
#include "profile/changes.h"
#include "profile/filter.h"
#include "profile/formats/formats.h"
#include "profile/quality.h"
#include "profile/waits.h"
#include "tests/unit/support.h"

namespace brazier {
namespace {

using enum FrameKind;
using Stack = std::vector<CodeName>;

CodeName Native(const char* name, const char* module, const char* file = "") {
  return {kNative, name, file, module};
}
CodeName Libc(const char* name) { return Native(name, "/lib/libc.so.6"); }
CodeName InPython(const char* name) { return Native(name, "/usr/bin/python3.11"); }
CodeName InNode(const char* name) { return Native(name, "/usr/local/bin/node"); }
CodeName InJvm(const char* name) { return Native(name, "/jdk/lib/server/libjvm.so"); }
CodeName Go(const char* name, const char* file) { return Native(name, "/shop", file); }

const CodeName kView = {kPython, "cart (views.py)", "/app/shop/views.py"};
const Stack kDjango = {
    Libc("clone3"),
    Libc("[libc.so.6+0x891f4]"),
    InPython("[python3.11+0x583ab0]"),
    {kPython, "Thread._bootstrap (threading.py)", "/usr/lib/python3.11/threading.py"},
    InPython("_PyObject_MakeTpCall"),
    {kPython, "get (base.py)", "/venv/lib/python3.11/site-packages/django/core/base.py"},
    kView,
    InPython("PyObject_Vectorcall"),
    Native("PyArray_Sum", "/venv/numpy/_umath.cpython-311.so"),
    {kKernel, "asm_exc_page_fault"}};
const Stack kCollecting = {kView, InPython("_PyObject_GC_New"), InPython("gc_collect_main"),
                           InPython("visit_decref")};
const Stack kExpress = {
    InNode("_start"),
    Libc("__libc_start_main"),
    InNode("node::Start"),
    InNode("uv_run"),
    InNode("node::MakeCallback"),
    InNode("Builtins_JSEntry"),
    {kJavascript, "handle (layer.js)", "/app/node_modules/express/lib/layer.js"},
    {kJavascript, "cart (index.js)", "/app/routes/index.js"},
    InNode("Builtins_ArrayPrototypeSort"),
    InNode("v8::internal::Builtin_HandleApiCall"),
    InNode("deflate")};
const Stack kTomcat = {Libc("start_thread"),
                       InJvm("JavaCalls::call_helper"),
                       {kJava, "java.lang.Thread.run"},
                       {kJava, "org.apache.coyote.Http11Processor.service"},
                       {kJava, "com.example.Shop.cart"},
                       {kJava, "java.lang.String.format"},
                       {kJit, "itable stub"}};
const Stack kCompiler = {Libc("start_thread"), InJvm("thread_native_entry"),
                         InJvm("CompileBroker::compiler_thread_loop"), InJvm("Compile::Optimize")};
const Stack kGo = {Go("runtime.goexit", "/usr/local/go/src/runtime/asm_amd64.s"),
                   Go("net/http.(*conn).serve", "/usr/local/go/src/net/http/server.go"),
                   Go("github.com/go-chi/chi.Next", "/go/pkg/mod/github.com/go-chi/chi@v1.5/a.go"),
                   Go("github.com/acme/shop/cart.Show", "/src/cart/cart.go"),
                   Go("runtime.mallocgc", "/usr/local/go/src/runtime/malloc.go"),
                   Go("runtime.gcAssistAlloc", "/usr/local/go/src/runtime/mgcmark.go"),
                   Go("runtime.scanobject", "/usr/local/go/src/runtime/mgcmark.go")};
const Stack kWaiting = {{kIncomplete, "[incomplete: too deep]"},
                        Native("serve", "/bin/shop"),
                        Libc("pthread_mutex_lock"),
                        {kState, "[on lock]"},
                        {kState, "[sleeping]"}};

void Add(Profile& profile, const Stack& stack, int64_t count = 1) {
  std::vector<FrameId> frames;
  for (const CodeName& code : stack) {
    frames.push_back(profile.AddFrame({.name = profile.AddString(code.name),
                                       .file = profile.AddString(code.file),
                                       .module = profile.AddString(code.module),
                                       .kind = code.kind}));
  }
  profile.samples.push_back({.weight = count, .count = count, .stack = profile.AddStack(frames)});
}

std::string Shown(const Stack& stack, const std::map<std::string, std::string>& parameters) {
  Filter filter;
  for (const auto& [name, text] : parameters) EXPECT_OK(filter.Set(name, text));
  Profile profile;
  Add(profile, stack);
  ApplyFilter(filter, profile);
  std::vector<absl::string_view> names;
  for (const Sample& sample : profile.samples) {
    for (const FrameId id : profile.stack(sample.stack))
      names.push_back(profile.string(profile.frame(id).name));
  }
  return absl::StrJoin(names, ";");
}
std::string Language(const Stack& stack) { return Shown(stack, {{"frames", "language"}}); }
std::string Own(const Stack& stack) { return Shown(stack, {{"frames", "own"}}); }

TEST(Frames, OfErlangAndElixir) {
  const Stack stack = {Libc("start_thread"),
                       Native("sched_thread_func", "/erts/bin/beam.smp"),
                       {kJit, "global::process_main"},
                       {kErlang, "proc_lib:init_p_do_apply/3", "proc_lib.erl"},
                       {kErlang, "gen_server:handle_msg/6", "gen_server.erl"},
                       {kErlang, "Shop.total/1", "lib/shop.ex"},
                       {kErlang, "anonymous fn/3 in Enum.sum/1", "lib/enum.ex"},
                       {kErlang, "prices:of/1", "/app/src/prices.erl"},
                       {kErlang, "ets:lookup/2"},
                       Native("db_get_hash", "/erts/bin/beam.smp")};
  EXPECT_EQ(Language(stack),
            "gen_server:handle_msg/6;Shop.total/1;anonymous fn/3 in Enum.sum/1;prices:of/1;"
            "ets:lookup/2");
  EXPECT_EQ(Own(stack), "Shop.total/1;prices:of/1");
}

TEST(Frames, LanguageKeepsLibrariesExtensionsTheCollectorAndTheKernel) {
  EXPECT_EQ(Language(kDjango), "get (base.py);cart (views.py);PyArray_Sum;asm_exc_page_fault");
  EXPECT_EQ(Language(kCollecting), "cart (views.py);gc_collect_main;visit_decref");
  EXPECT_EQ(Language(kExpress),
            "handle (layer.js);cart (index.js);Builtins_ArrayPrototypeSort;deflate");
  EXPECT_EQ(
      Language(kTomcat),
      "org.apache.coyote.Http11Processor.service;com.example.Shop.cart;java.lang.String.format");
}

TEST(Frames, OwnChargesLibrariesToTheirCallerButNotACollection) {
  EXPECT_EQ(Own(kDjango), "cart (views.py)");
  EXPECT_EQ(Own(kCollecting), "cart (views.py);gc_collect_main");
  EXPECT_EQ(Own(kExpress), "cart (index.js)");
  EXPECT_EQ(Own(kTomcat), "com.example.Shop.cart");
  EXPECT_EQ(Own(kGo), "github.com/acme/shop/cart.Show;runtime.gcAssistAlloc");
  EXPECT_EQ(Own(kWaiting), "[incomplete: too deep];serve;[on lock];[sleeping]");
}

TEST(Frames, AStackWithNoCallerToChargeKeepsItsFrames) {
  EXPECT_EQ(Own(kCompiler), "CompileBroker::compiler_thread_loop;Compile::Optimize");
  const Stack framework(kDjango.begin(), kDjango.begin() + 6);
  EXPECT_EQ(Own(framework), "get (base.py)");
  const Stack starting(kDjango.begin(), kDjango.begin() + 5);
  EXPECT_EQ(Own(starting), "Thread._bootstrap (threading.py)");
  EXPECT_EQ(Language({Libc("clone3"), {kKernel, "ret_from_fork"}}), "clone3;ret_from_fork");
}

TEST(Frames, PerlKeepsXsAndItsPatternMatcher) {
  const auto in_perl = [](const char* name) { return Native(name, "/usr/bin/perl"); };
  const Stack plack = {in_perl("perl_run"),
                       {kPerl, "<main> (plackup)", "/usr/bin/plackup"},
                       {kPerl, "Plack::Util::run_app (Util.pm)", "/usr/share/perl5/Plack/Util.pm"},
                       {kPerl, "Shop::cart (Shop.pm)", "/app/lib/Shop.pm"},
                       in_perl("Perl_pp_entersub"),
                       Native("XS_List__Util_first", "/usr/lib/perl5/auto/List/Util/Util.so"),
                       {kPerl, "Cart::price (eval)", "(eval)"},
                       in_perl("Perl_pp_match"),
                       in_perl("Perl_regexec_flags"),
                       in_perl("[perl+0x17a2b0]")};
  EXPECT_EQ(Language(plack),
            "<main> (plackup);Plack::Util::run_app (Util.pm);Shop::cart (Shop.pm);"
            "XS_List__Util_first;Cart::price (eval);Perl_regexec_flags");
  EXPECT_EQ(Own(plack), "Shop::cart (Shop.pm)");
}

TEST(Frames, AServerThatRunsScriptsIsNobodysOwn) {
  const CodeName uwsgi = Native("uwsgi_request_wsgi", "/usr/bin/uwsgi");
  EXPECT_EQ(Language({uwsgi, Native("_PyEval_Vector", "/usr/bin/uwsgi"), kView}),
            "uwsgi_request_wsgi;cart (views.py)");
  EXPECT_EQ(Own({uwsgi, kView}), "cart (views.py)");
}

TEST(Frames, AProgramsFunctionIsNotTakenForARuntimesOrALibrarys) {
  for (const char* name : {"read_blob", "clone_order", "_start_job", "core::Engine::run", "collect",
                           "gc_start", "ZStream::next", "zend_of_day"}) {
    EXPECT_EQ(Own({Native("main", "/shop"), Native(name, "/shop", "/usr/src/app/a.cc"),
                   Native("serde::de::from_str", "/shop", "/usr/local/cargo/registry/src/de.rs"),
                   Native("core::ptr::write", "/shop"), Native("memcpy", "/shop")}),
              std::string("main;") + name);
  }
  const CodeName monorepo = {kPython, "hot (w.py)", "/srv/python-packages/shop/w.py"};
  EXPECT_EQ(Own({kView, monorepo}), "cart (views.py);hot (w.py)");
}

TEST(Frames, GeneratedCodeIsItsCallersAndWhatIsUnknownStays) {
  const CodeName route = kExpress[7];
  EXPECT_EQ(Own({route, {kJavascript, "[regular expression]"}}), "cart (index.js)");
  EXPECT_EQ(Own({route, {kJavascript, "[unknown JavaScript code]"}}),
            "cart (index.js);[unknown JavaScript code]");
  const CodeName runtime = Native("[libcoreclr.so+0x1a]", "/dotnet/libcoreclr.so");
  EXPECT_EQ(Language({{kDotnet, "Shop.Cart.Pay"},
                      {kJit, "[virtual dispatch stub]"},
                      runtime,
                      {kNative, "[garbage collection]"},
                      runtime}),
            "Shop.Cart.Pay;[garbage collection]");
}

TEST(Frames, TheUserOverridesTheConventions) {
  EXPECT_EQ(Shown(kDjango, {{"frames", "own"}, {"own", "django/|numpy"}}),
            "get (base.py);cart (views.py);PyArray_Sum");
  EXPECT_EQ(Shown(kTomcat, {{"frames", "own"}, {"own", "coyote"}, {"library", "example"}}),
            "org.apache.coyote.Http11Processor.service");
}

TEST(Frames, StacksAreChosenByAllTheirFrames) {
  EXPECT_EQ(Shown(kDjango, {{"frames", "own"}, {"focus", "MakeTpCall"}}), "cart (views.py)");
  EXPECT_EQ(Shown(kDjango, {{"frames", "own"}, {"ignore", "MakeTpCall"}}), "");
}

TEST(Frames, FoldedTextIsToldByItsNames) {
  ASSERT_OK_AND_ASSIGN(Profile profile,
                       ReadProfile("_start;[python3+0x1a];get (base.py);_PyFunction_Vectorcall;"
                                   "cart (views.py);PyArray_Sum;[on GIL];[sleeping] 3\n"));
  ApplyFilter({.frames = Frames::kLanguage}, profile);
  EXPECT_EQ(*WriteProfile(profile, "folded"),
            "get (base.py);cart (views.py);PyArray_Sum;[on GIL];[sleeping] 3\n");
}

TEST(Frames, EveryChoiceHasTheSameTotalsAndMarksAndShowsPartOfTheOneBefore) {
  Stack pool;
  for (const Stack* stack : {&kDjango, &kCollecting, &kExpress, &kTomcat, &kCompiler, &kGo})
    pool.insert(pool.end(), stack->begin(), stack->end());
  EXPECT_TRUE(rc::check([&] {
    Profile all;
    for (int left = *rc::gen::inRange(1, 8); left > 0; --left) {
      Stack stack;
      if (*rc::gen::arbitrary<bool>()) stack.push_back(kWaiting.front());
      for (int depth = *rc::gen::inRange(1, 12); depth > 0; --depth)
        stack.push_back(pool[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, pool.size()))]);
      if (*rc::gen::arbitrary<bool>())
        stack.insert(stack.end(), kWaiting.end() - 2, kWaiting.end());
      Add(all, stack, *rc::gen::inRange(1, 1000));
    }
    const std::vector<Sample> original = all.samples;
    std::vector<Sample> wider = original;
    const Quality quality = QualityOf(all);
    for (const Frames frames : {Frames::kLanguage, Frames::kOwn}) {
      all.samples = original;
      ApplyFilter({.frames = frames}, all);
      RC_ASSERT(all.samples.size() == original.size());
      RC_ASSERT(QualityOf(all).weight == quality.weight);
      RC_ASSERT(QualityOf(all).incomplete == quality.incomplete);
      for (size_t i = 0; i < original.size(); ++i) {
        const WaitingStack was(all, wider[i].stack), is(all, all.samples[i].stack);
        RC_ASSERT(is.kind() == was.kind());
        RC_ASSERT(!is.code.empty() && all.frame(is.code.back()).kind != kIncomplete);
        size_t found = 0;
        for (const FrameId id : was.code) found += found < is.code.size() && is.code[found] == id;
        RC_ASSERT(found == is.code.size());
      }
      wider = all.samples;
    }
  }));
}

TEST(ModulePaths, AreFromALibrarysRootOrTheProgramsPackages) {
  const auto path = [](FrameKind kind, const std::string& file, const std::string& line = "") {
    return NameWithPath({kind, "f (" + file.substr(file.rfind('/') + 1) + line + ")", file});
  };
  EXPECT_EQ(path(kPython, "/venv/lib/python3.12/site-packages/flask/app.py"), "f (flask/app.py)");
  EXPECT_EQ(path(kPython, "/usr/lib/python3.11/json/__init__.py"), "f (json/__init__.py)");
  EXPECT_EQ(path(kPython, "/usr/lib/python3.11/copy.py"), "");
  EXPECT_EQ(path(kPython, "/app/app.py"), "");
  EXPECT_EQ(path(kPython, "/code/app/__init__.py"), "f (app/__init__.py)");
  EXPECT_EQ(path(kPython, "/srv/releases/20270101/shop/views.py"), "f (shop/views.py)");
  EXPECT_EQ(path(kJavascript, "/a/node_modules/.pnpm/x@1/node_modules/x/index.js", ":12"),
            "f (x/index.js:12)");
  EXPECT_EQ(path(kRuby, "/usr/local/bundle/gems/rack-3.1.8/lib/rack/utils.rb"),
            "f (rack/utils.rb)");
  EXPECT_EQ(path(kPerl, "/usr/local/lib/perl5/site_perl/5.40.1/x86_64-linux-gnu/JSON/XS.pm"),
            "f (JSON/XS.pm)");
}

TEST(ModulePaths, TellNamesakesApartButFollowAProgramThatHasMoved) {
  Profile before, after;
  Add(before, {{kPython, "get (views.py)", "/home/old/views.py"}});
  Add(after, {{kPython, "get (views.py)", "/home/new/views.py"}});
  FunctionTable moved(/*paths=*/true);
  moved.FollowMove(before, after);
  EXPECT_EQ(moved.AddFrames(before), moved.AddFrames(after));

  Add(before, {kView});
  Add(after, {kView});
  FunctionTable apart(/*paths=*/true);
  apart.FollowMove(before, after);
  EXPECT_EQ(apart[apart.AddFrames(before)[1]].name, "get (old/views.py)");
  EXPECT_EQ(apart[apart.AddFrames(after)[1]].name, "get (new/views.py)");
}

TEST(Changes, TheProgramsNewCallComesBeforeTheLibraryThatItCalls) {
  const CodeName audit = {kPython, "audit (views.py)", kView.file};
  const CodeName inner = {kPython, "audit.<locals>.<listcomp> (views.py)", kView.file};
  const CodeName copy = {kPython, "deepcopy (copy.py)", "/usr/lib/python3.11/copy.py"};
  const auto first = [](const Profile& before, const Profile& after, ChangeOf measure) {
    FunctionTable functions;
    const Comparison comparison(before, after, measure, functions);
    RankedChanges ranked = comparison.Rank();
    comparison.PutCauseFirst(ranked.changes, functions, {});
    return std::string(functions[ranked.changes.at(0).function].name);
  };
  Profile before, after, elsewhere;
  for (Profile* profile : {&before, &after, &elsewhere}) Add(*profile, {kView, copy}, 500);
  Add(after, {kView, audit, inner, copy}, 400);
  EXPECT_EQ(first(before, after, ChangeOf::kShare), audit.name);
  EXPECT_EQ(first(before, after, ChangeOf::kWeight), audit.name);
  // A small change of the program's does not hide a large one that is not.
  Add(elsewhere, {kView, audit}, 100);
  Add(elsewhere, kCompiler, 900);
  EXPECT_EQ(first(before, elsewhere, ChangeOf::kWeight), "Compile::Optimize");
}

}  // namespace
}  // namespace brazier
