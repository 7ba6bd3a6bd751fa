#include "cli/commands/parse.h"

#include <algorithm>
#include <functional>
#include <map>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/companion.h"
#include "common/file.h"
#include "common/process.h"
#include "common/text.h"

namespace covey::cli {
namespace {

// Takes one value of an option.
using Reader = std::function<absl::Status(const std::string&)>;

absl::Status Expected(absl::string_view what, absl::string_view given) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", what, ", not \"", given, "\""));
}

// The two sides of the first "=".
absl::StatusOr<std::pair<std::string, std::string>> SplitPair(const std::string& text,
                                                              absl::string_view form) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals >= text.size() - 1) return Expected(form, text);
  return std::pair(text.substr(0, equals), text.substr(equals + 1));
}

absl::Status ReadAmount(absl::string_view name, const std::string& text, ResourceMap& offer) {
  std::optional<double> amount = ParseNumber(text);
  if (absl::AsciiStrToLower(name) == kMemory) {
    COVEY_ASSIGN_OR_RETURN(amount, ParseBytes(text));
  }
  if (!amount) return Expected("a number", text);
  offer[std::string(name)] = *amount;
  return Resources::FromMap(offer).status();
}

class HelpFormatter final : public CLI::Formatter {
 public:
  HelpFormatter() {
    column_width(28);
    label("SUBCOMMAND", "COMMAND");
    label("Positionals", "Arguments");
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_option_text().empty() ? "" : " " + option->get_option_text();
  }
};

// Declares the arguments of one command, and where their values go.
class Syntax {
 public:
  Syntax(CLI::App& app, Options& options) : app_(app), options_(options) {}

  // An argument if `names` has no dash. `read` gets each value in turn.
  CLI::Option* Add(const std::string& names, const std::string& form, const std::string& help,
                   const Reader& read) {
    const auto read_all = [names, read](const CLI::results_t& values) {
      for (const std::string& value : values) {
        if (const absl::Status status = read(value); !status.ok()) {
          throw CLI::ValidationError(names, std::string(status.message()));
        }
      }
      return true;
    };
    return app_.add_option(names, CLI::callback_t(read_all), help)->option_text(form)->take_all();
  }

  CLI::Option* Text(const std::string& names, const std::string& form, const std::string& help,
                    std::string& text) {
    return Add(names, form, help, [&text](const std::string& value) {
      text = value;
      return value.empty() ? Expected("some text", value) : absl::OkStatus();
    });
  }

  void Flag(const std::string& names, const std::string& help, bool& flag) {
    app_.add_flag_callback(names, [&flag] { flag = true; }, help);
  }

  void HostAndPort(const std::string& names, const std::string& help, int default_port,
                   std::optional<Address>& address) {
    Add(names, "HOST:PORT", help, [default_port, &address](const std::string& value) {
      COVEY_ASSIGN_OR_RETURN(address, ParseAddress(value, default_port));
      return absl::OkStatus();
    });
  }

  void Amount(const std::string& names, const std::string& help, absl::string_view resource) {
    Add(names, resource == kMemory ? "SIZE" : "N", help,
        [resource, &offer = options_.offer](const std::string& value) {
          return ReadAmount(resource, value, offer);
        });
  }

  void CustomResources() {
    Add("--resource", "NAME=N", "Offer a resource of your own; repeatable",
        [&offer = options_.offer](const std::string& value) {
          COVEY_ASSIGN_OR_RETURN(const auto pair, SplitPair(value, "NAME=N"));
          return ReadAmount(pair.first, pair.second, offer);
        });
  }

  void StoreSize() {
    Add("--object-store-memory", "SIZE", "Shared memory for objects (default: 30% of memory)",
        [&bytes = options_.store_bytes](const std::string& value) {
          COVEY_ASSIGN_OR_RETURN(bytes, ParseBytes(value));
          return bytes > 0 ? absl::OkStatus() : Expected("a size above 0", value);
        });
  }

  // Hidden: it is for programs that start clusters for their tests.
  void Temporary() { app_.add_flag("--temporary", options_.temporary)->group(""); }

  void Head() {
    Text("--head", "ADDRESS", "The head (default: $COVEY_ADDRESS, else this host's)",
         options_.head);
  }

  void Name() {
    Text("NAME", "", "An experiment's name (its latest run), id or folder", options_.name)
        ->required();
    Head();
  }

  void Trial(const std::string& help) {
    Add("TRIAL", "", help, [&trial = options_.trial](const std::string& value) {
      const bool valid = absl::SimpleAtoi(value, &trial.emplace()) && *trial > 0;
      return valid ? absl::OkStatus() : Expected("a trial's number", value);
    });
  }

  void Placement() {
    Amount("--cpus", "CPUs for the private cluster (default: this machine's)", kCpu);
    Amount("--gpus", "GPUs for the private cluster (default: this machine's)", kGpu);
    Flag("--detach", "Print the id and return; needs a standing head", options_.detach);
  }

  // An option that is handed on as typed, to replace a key of the experiment file.
  void Setting(const std::string& name, const std::string& form, const std::string& help) {
    Add("--" + name, form, help, [name, &run = options_.run](const std::string& value) {
      run.options.emplace_back(name, value);
      return absl::OkStatus();
    })->group("Experiment (these replace what FILE says)");
  }

 private:
  CLI::App& app_;
  Options& options_;
};

void DeclareRun(Syntax& syntax, Options& options) {
  syntax.Text("FILE", "", "A Covey or a Katib file; or give -p and a command after --",
              options.file);
  syntax.Head();
  syntax.Placement();
  syntax.Add("-p,--parameter", "NAME=VALUES",
             "A list (lr=0.1,0.01) or a range (depth=1..8); repeatable",
             [&run = options.run](const std::string& value) {
               run.parameters.push_back(value);
               return absl::OkStatus();
             });
  syntax.Add("--map-path", "FROM=TO", "Point a path in a Katib file's image at a local one",
             [&run = options.run](const std::string& value) {
               COVEY_ASSIGN_OR_RETURN(const auto pair, SplitPair(value, "FROM=TO"));
               // Not every shell expands a ~ after the =.
               std::string to = pair.second;
               if (to == "~" || to.starts_with("~/"))
                 to.replace(0, 1, std::string(EnvironmentVariable("HOME")));
               std::error_code ignored;
               run.path_maps.emplace_back(pair.first, fs::absolute(to, ignored).lexically_normal());
               return absl::OkStatus();
             });
  syntax.Setting("name", "NAME", "What to call the experiment");
  syntax.Setting("maximize", "METRIC", "Rank trials by this metric, highest first");
  syntax.Setting("minimize", "METRIC", "Rank trials by this metric, lowest first");
  syntax.Setting("goal", "NUMBER", "End as soon as a trial is this good");
  syntax.Setting("search", "METHOD", "grid, random or auto");
  syntax.Setting("trials", "N", "How many points to run (default: the whole grid)");
  syntax.Setting("parallel", "N", "The most trials at once (default: as many as fit)");
  syntax.Setting("resource", "NAME=N", "What each trial holds, such as gpu=0.5; repeatable");
  syntax.Setting("env", "NAME=VALUE", "An environment variable for trials; repeatable");
  syntax.Setting("timeout", "TIME", "The limit for one attempt, such as 10m");
  syntax.Setting("grace", "TIME", "The time from SIGTERM to SIGKILL (default: 5s)");
  syntax.Setting("retries", "N", "How often a failed trial runs again (default: 0)");
  syntax.Setting("failure-limit", "N", "Give up once this many trials have failed");
  syntax.Setting("placement-timeout", "TIME", "How long to wait for a large enough worker");
  syntax.Setting("seed", "N", "Seed the search");
  syntax.Setting("include", "PATH", "Ship this though it is hidden or ignored; repeatable");
  syntax.Setting("exclude", "PATH", "Leave this out of the snapshot; repeatable");
}

void DeclareResume(Syntax& syntax, Options&) {
  syntax.Name();
  syntax.Placement();
}

void DeclareWatch(Syntax& syntax, Options&) { syntax.Name(); }

void DeclareStop(Syntax& syntax, Options& options) {
  syntax.Name();
  syntax.Flag("--force", "Kill trials at once, with no grace period", options.force);
}

void DeclareResults(Syntax& syntax, Options& options) {
  syntax.Name();
  syntax.Flag("--json", "The same as --format json", options.json);
  syntax.Add("--format", "FORMAT", "table (best first; the default), json or csv",
             [&format = options.format](const std::string& value) {
               const std::map<std::string, ResultsFormat> formats = {
                   {"table", ResultsFormat::kTable},
                   {"json", ResultsFormat::kJson},
                   {"csv", ResultsFormat::kCsv}};
               const auto named = formats.find(absl::AsciiStrToLower(value));
               if (named == formats.end()) return Expected("table, json or csv", value);
               format = named->second;
               return absl::OkStatus();
             });
}

void DeclareLogs(Syntax& syntax, Options& options) {
  syntax.Name();
  syntax.Trial("A trial's number (default: all, each line labelled)");
  syntax.Flag("-f,--follow", "Go on printing until the trial or experiment ends", options.follow);
}

void DeclareWhy(Syntax& syntax, Options& options) {
  syntax
      .Text("NAME", "", "An experiment; an actor's name, class or id; a task or a job",
            options.name)
      ->required();
  syntax.Head();
  syntax.Trial("A trial's number (default: the whole experiment)");
}

void DeclareList(Syntax& syntax, Options&) { syntax.Head(); }

void DeclareReport(Syntax& syntax, Options& options) {
  syntax.Head();
  syntax.Flag("--json", "Print JSON", options.json);
}

void DeclareActors(Syntax& syntax, Options& options) {
  DeclareReport(syntax, options);
  syntax.Flag("--all", "Also the latest that have ended", options.all);
}

void DeclareKill(Syntax& syntax, Options& options) {
  syntax.Text("ACTOR", "", "An actor's name or id", options.name)->required();
  syntax.Head();
  syntax.Text("--namespace", "NAME", "Needed if several have an actor of that name",
              options.name_space);
}

void DeclareHead(Syntax& syntax, Options& options) {
  syntax.Temporary();
  syntax.HostAndPort("--listen", "Default: 127.0.0.1:7450; port 0 picks a free one",
                     kDefaultHeadPort, options.listen);
  syntax.Text("--state-dir", "DIR", "Where experiments are kept (default: $COVEY_HOME)",
              options.state_dir);
  syntax.Add("--node-timeout", "TIME", "A worker silent for this long is lost (default: 10s)",
             [&timeout = options.node_timeout](const std::string& value) {
               COVEY_ASSIGN_OR_RETURN(timeout, ParseDuration(value));
               return *timeout > Duration{} ? absl::OkStatus() : Expected("a time above 0", value);
             });
}

void DeclareWorker(Syntax& syntax, Options& options) {
  syntax.Head();
  syntax.Amount("--cpus", "CPUs to offer (default: all that it may use)", kCpu);
  syntax.Amount("--gpus", "GPUs to offer (default: all that it may use)", kGpu);
  syntax.Amount("--memory", "Memory to offer, such as 16GiB", kMemory);
  syntax.CustomResources();
  syntax.StoreSize();
  syntax.Temporary();
  syntax.HostAndPort("--listen", "Its one port (default: a free one)", 0, options.listen);
  syntax.HostAndPort("--advertise", "Where others reach that port, if it is forwarded", 0,
                     options.advertise);
  syntax.Text("--work-dir", "DIR", "Where trials run (default: $COVEY_HOME/work)",
              options.work_dir);
}

void DeclarePrivateCluster(Syntax& syntax, Options& options) {
  syntax.Amount("--cpus", "CPUs to offer", kCpu);
  syntax.Amount("--gpus", "GPUs to offer", kGpu);
  syntax.CustomResources();
  syntax.Flag("--no-worker", "Only read experiments", options.no_worker);
}

void DeclareDriver(Syntax& syntax, Options& options) {
  syntax.Text("--head", "ADDRESS", "A head's address, auto or local", options.head);
  syntax.CustomResources();
  syntax.StoreSize();
}

struct CommandEntry {
  const char* name;
  Command* command;
  void (*declare)(Syntax&, Options&);

  // The heading to list it under. Empty hides it.
  const char* group;
  const char* summary;
  const char* examples;
};

constexpr CommandEntry kCommands[] = {
    {"run", Run, DeclareRun, "Experiments", "Run an experiment and watch it",
     "covey run sweep.yaml\n"
     "covey run -p lr=0.1,0.01 -p depth=1..8 --maximize accuracy -- python3 train.py {lr} {depth}"},
    {"watch", Watch, DeclareWatch, "Experiments", "Show an experiment's progress until it ends",
     "covey watch svm"},
    {"stop", Stop, DeclareStop, "Experiments", "Stop an experiment, so that it can be resumed",
     "covey stop svm"},
    {"resume", Resume, DeclareResume, "Experiments", "Go on with a stopped or failed experiment",
     "covey resume svm"},
    {"results", ShowResults, DeclareResults, "Experiments",
     "Print each trial's parameters and metrics",
     "covey results svm\ncovey results svm/2 --format csv > svm.csv"},
    {"logs", ShowLogs, DeclareLogs, "Experiments", "Print what trials have printed",
     "covey logs svm 4\ncovey logs svm --follow"},
    {"why", ShowWhy, DeclareWhy, "Experiments", "Say why a trial, an actor or a task waits",
     "covey why svm\ncovey why svm 9\ncovey why Learner"},
    {"list", ShowList, DeclareList, "Experiments", "List experiments, oldest first", "covey list"},
    {"head", ServeHead, DeclareHead, "Clusters", "Run a cluster's head, in the foreground",
     "covey head\ncovey head --listen 0.0.0.0:7450"},
    {"worker", ServeWorker, DeclareWorker, "Clusters",
     "Offer this machine to a cluster, in the foreground",
     "covey worker\nCOVEY_TOKEN=... covey worker --head lab1:7450 --cpus 8 --resource licence=2"},
    {"status", ShowStatus, DeclareReport, "Clusters", "Show the nodes, and who holds what",
     "covey status"},
    {"actors", ShowActors, DeclareActors, "Clusters", "List actors, oldest first",
     "covey actors\ncovey actors --all --json"},
    {"kill", Kill, DeclareKill, "Clusters", "End an actor and all that it owns",
     "covey kill parameters\ncovey kill parameters --namespace training"},
    {"resources", ShowResources, DeclareReport, "Clusters",
     "Show what the cluster has, and what is free", "covey resources --json"},
    {kPrivateClusterCommand, ServePrivateCluster, DeclarePrivateCluster, "",
     "Run a head and a worker until standard input closes", "covey private-cluster --cpus 2"},
    {kDriverCommand, ServeDriver, DeclareDriver, "",
     "Find a worker for a driver, or run one until standard input closes",
     "covey for-driver --head auto"},
};

std::string ExamplesText(absl::string_view examples) {
  return absl::StrCat("Examples:\n  ", absl::StrReplaceAll(examples, {{"\n", "\n  "}}));
}

CLI::App& AddCommand(CLI::App& root, const CommandEntry& entry, Options& options) {
  CLI::App& app = *root.add_subcommand(entry.name, entry.summary);
  app.group(entry.group)->footer(ExamplesText(entry.examples))->allow_extras();
  Syntax syntax(app, options);
  entry.declare(syntax, options);
  return app;
}

absl::Status UsageError(absl::string_view fault, const std::string& suggestion,
                        absl::string_view program) {
  return absl::InvalidArgumentError(absl::StrCat(
      fault, suggestion.empty() ? absl::StrCat("; see `", program, " --help`") : suggestion));
}

absl::Status UnknownCommand(const std::string& word) {
  std::vector<std::string> known = {"--help", "--version"};
  for (const CommandEntry& entry : kCommands) {
    if (*entry.group) known.emplace_back(entry.name);
  }
  return UsageError(absl::StrCat("\"", word, "\" is not a command"), DidYouMean(word, known),
                    "covey");
}

// What is wrong with a word that the command `app` has no place for.
absl::Status UnknownWord(const CLI::App& app, const std::string& word) {
  const std::string program = "covey " + app.get_name();
  if (!word.starts_with('-')) {
    return UsageError(absl::StrCat("unexpected argument \"", word, "\""),
                      app.get_name() == "run" ? "; a trial's command goes after --" : "", program);
  }
  std::vector<std::string> known;
  for (const CLI::Option* option : app.get_options()) {
    if (option->nonpositional()) known.push_back(option->get_name());
  }
  const std::string name = word.substr(0, word.find('='));
  return UsageError(absl::StrCat("unknown option \"", name, "\""), DidYouMean(name, known),
                    program);
}

// Reads `words`, which start with the command's name, into `invocation`.
absl::Status ParseCommand(CLI::App& root, const CommandEntry& entry, std::vector<std::string> words,
                          Invocation& invocation) {
  const CLI::App& app = AddCommand(root, entry, invocation.options);
  // What follows "--" is a trial's command, which CLI11 must not interpret.
  if (const auto mark = std::ranges::find(words, "--"); mark != words.end()) {
    if (entry.command == Run) invocation.options.run.command.assign(mark + 1, words.end());
    words.erase(mark, entry.command == Run ? words.end() : mark + 1);
  }
  std::ranges::reverse(words);
  absl::Status status;
  try {
    root.parse(words);
  } catch (const CLI::CallForHelp&) {
    invocation.answer = root.help();
    return status;
  } catch (const CLI::ParseError& error) {
    status = UsageError(error.what(), "", absl::StrCat("covey ", entry.name));
  }
  // A mistyped option is the likely cause of any other fault.
  if (const std::vector<std::string> extras = app.remaining(); !extras.empty()) {
    return UnknownWord(app, extras.front());
  }
  invocation.command = entry.command;
  return status;
}

}  // namespace

absl::StatusOr<Invocation> ParseCommandLine(std::vector<std::string> words) {
  if (words.size() == 2 && words[0] == "help") words = {words[1], "--help"};
  Invocation invocation;
  CLI::App root("Covey runs sweeps of any program, on this machine or on a cluster.", "covey");
  root.formatter(std::make_shared<HelpFormatter>())->set_help_flag("-h,--help", "Print this help");
  root.require_subcommand(1);

  const std::string first = words.empty() ? "" : words.front();
  for (const CommandEntry& entry : kCommands) {
    if (first != entry.name) continue;
    COVEY_RETURN_IF_ERROR(ParseCommand(root, entry, std::move(words), invocation));
    return invocation;
  }
  if (first == "--version") return Invocation{.answer = "covey " COVEY_VERSION "\n"};
  if (!words.empty() && first != "--help" && first != "-h" && first != "help") {
    return UnknownCommand(first);
  }
  for (const CommandEntry& entry : kCommands) AddCommand(root, entry, invocation.options);
  root.set_version_flag("--version", "", "Print the version");
  root.footer(ExamplesText(kCommands[0].examples) + "\n\nEach command has its own --help.");
  if (words.empty()) return absl::InvalidArgumentError("name a command\n\n" + root.help());
  return Invocation{.answer = root.help()};
}

}  // namespace covey::cli
