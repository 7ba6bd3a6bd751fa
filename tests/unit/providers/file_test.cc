#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/files/autoscaler.h"
#include "tests/unit/providers/plans.h"

namespace covey::head {
namespace {

using std::chrono::hours;
using std::chrono::minutes;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string FaultsIn(const std::string& text) {
  const absl::Status status = cli::LoadAutoscalerFile("nodes.yaml", text).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << text;
  return std::string(status.message());
}

TEST(AutoscalerFile, ATypeInheritsWhatItDoesNotSay) {
  const AutoscalerPlan plan = PlanOf(R"(
provider: slurm
partition: short
time_limit: 4h
setup: [module load cuda, source env/bin/activate]
max_nodes: 12
idle_timeout: 90s
nodes:
  small: {resources: {cpu: 4}, min: 1, max: 10}
  big:
    resources: {cpu: 16, gpu: 2, memory: 64GiB}
    max: 3
    partition: gpu
    time_limit: 1-00:00:00
    drain_time: 10m
    sbatch_options: --qos=long
)");
  ASSERT_EQ(plan.settings.types.size(), 2);
  const NodeType& small = plan.settings.types[0];
  const NodeType& big = plan.settings.types[1];
  EXPECT_EQ(std::tuple(small.name, small.min, small.max), std::tuple("small", 1, 10));
  EXPECT_EQ(small.time_limit, hours(4) - minutes(2));
  EXPECT_EQ(big.time_limit, hours(24) - minutes(10));
  EXPECT_EQ(FormatResources(big.resources.ToMap()), "16 CPU, 2 GPU, 64 GiB memory");
  EXPECT_EQ(plan.settings.max_nodes, 12);
  EXPECT_EQ(plan.settings.idle_timeout, std::chrono::seconds(90));
  EXPECT_TRUE(plan.settings.survey_interval.has_value());
  EXPECT_EQ(plan.recipes.at("small").partition, "short");
  EXPECT_EQ(plan.recipes.at("big").partition, "gpu");
  EXPECT_EQ(plan.recipes.at("big").setup, "module load cuda\nsource env/bin/activate\n");
  EXPECT_THAT(plan.recipes.at("big").sbatch_options, ElementsAre("--qos=long"));
}

TEST(AutoscalerFile, HostsGiveTheMax) {
  const AutoscalerPlan plan = PlanOf(R"(
provider: commands
nodes:
  lab: {resources: {cpu: 8}, hosts: [a, b, c], start: "ssh {host} sh", stop: [ssh, "{host}", sh]}
)");
  EXPECT_EQ(plan.settings.types.at(0).max, 3);
  EXPECT_EQ(plan.settings.survey_interval, std::nullopt);
}

TEST(AutoscalerFile, WorkersFindTheHeadWhereItListensUnlessItSays) {
  const std::string rest = "provider: slurm\nnodes: {a: {resources: {cpu: 1}, max: 1}}\n";
  EXPECT_EQ(PlanOf(rest).AddressFor({"10.1.2.3", 99}).ToString(), "10.1.2.3:99");
  EXPECT_EQ(PlanOf(rest).AddressFor({"0.0.0.0", 99}).ToString(), HostName() + ":99");
  EXPECT_EQ(PlanOf(rest + "head_address: ib0").AddressFor({"::", 99}).ToString(), "ib0:99");
  EXPECT_EQ(PlanOf(rest + "head_address: nat:1").AddressFor({"::", 99}).ToString(), "nat:1");
}

TEST(AutoscalerFile, EachMistakeGetsOneMessageWithItsLine) {
  const std::string slurm = "provider: slurm\nnodes:\n  a:\n    resources: {cpu: 1}\n";
  const std::string job = slurm + "    max: 2\n";
  const std::string commands =
      "provider: commands\nstop: 'true'\nnodes:\n  a:\n    resources: {cpu: 1}\n";
  const std::string sized = "provider: slurm\nnodes:\n  a:\n    max: 1\n    resources: ";
  const std::pair<std::string, std::string> cases[] = {
      {"", ":1: an autoscaler file is one YAML map"},
      {"command: train\nparameters: {x: [1]}", ":1: an autoscaler file is one YAML map"},
      {"cluster_name: x\nprovider: {type: aws}", ":2: this is a cluster file of Ray's"},
      {"provider: slurm", R"(:1: this map needs a value for "nodes")"},
      {"provider: slurm\nnodes: {}", R"(:2: "nodes" must have from 1 to 100 types)"},
      {"provider: slurm\nnodes: [a]", R"(:2: "nodes" must be a map)"},
      {"provider: slurm\nnodes: {a: }", R"(:2: "a" must be a map)"},
      {"provider: slrum\nnodes: {a: {resources: {cpu: 1}, max: 1}}", R"(did you mean "slurm"?)"},
      {"provider: slurm\nnodes: {a/b: {resources: {cpu: 1}, max: 1}}", "cannot name a type"},
      {slurm, R"(:3: "a" needs a value for "max")"},
      {slurm + "    max: -1", R"(:5: "max" must be from 0 to 10000, not "-1")"},
      {job + "    min: 3", R"(:6: "min" is 3, but there may be at most 2)"},
      {job + "    min: 2\nmax_nodes: 1", R"(:7: "max_nodes" is below the sum)"},
      {job + "    partiton: x", R"(:6: unknown key "partiton"; did you mean "partition"?)"},
      {job + "    gpus: 1", R"(:6: unknown key "gpus"; write "resources: )"},
      {job + "time_limit: 30", R"(:6: "time_limit" must be a time with its unit)"},
      {job + "idle_timeout: 0", R"(:6: "idle_timeout" must be a time above 0)"},
      {job + "time_limit: 1m\ndrain_time: 2m", R"(:7: "drain_time" must be shorter than)"},
      {job + "start: x", R"(:6: "start" is not supported; it is for "provider: commands")"},
      {job + "sbatch_options: [--qos, long]", ":6: write each option as one word"},
      {job + "sbatch_options: --qos=long --exclusive", ":6: write each option as one word"},
      {job + "sbatch_options: [--time=5]", R"(use the key "time_limit")"},
      {job + "sbatch_options: [-Jmine]", "finds its jobs by their names"},
      {job + "worker: \"a\\nb\"", R"(:6: "worker" is one line)"},
      {job + "account: \"a\\0b\"", ":6: this text has a NUL"},
      {job + "shared_folder: ~/x", R"(:6: "~" is not expanded)"},
      {job + "head_address: a:b", ":6: "},
      {sized + "{cpus: 1}", R"(:5: unknown resource "cpus"; did you mean "cpu"?)"},
      {sized + "{gpu: 1}", "must say how many CPUs"},
      {sized + "{cpu: 1, gpu: 0.5}", "a whole number of GPUs"},
      {commands + "    max: 1", R"(:4: "a" needs a value for "start")"},
      {commands + "    max: 1\n    start: ''", ":7: the command is empty"},
      {commands + "    max: 1\n    start: ssh {host}", R"(:7: {host} needs a list of "hosts")"},
      {commands + "    max: 1\n    start: up {nmae}", R"({nmae}; did you mean "name"?)"},
      {commands + "    start: x\n    hosts: []", R"(:7: "hosts" must have from 1 to)"},
      {commands + "    start: x\n    hosts: [-oX]", ":7: this must be a host's name"},
      {commands + "    start: x\n    hosts: [h]\n    max: 2", "the list has only 1 host"},
      {commands + "    start: x\n    max: 1\n    account: y", R"(it is for "provider: slurm")"},
  };
  for (const auto& [text, message] : cases) {
    const std::string faults = FaultsIn(text);
    EXPECT_THAT(faults, testing::StartsWith("nodes.yaml:")) << text;
    EXPECT_THAT(faults, HasSubstr(message)) << text;
    EXPECT_THAT(faults, testing::Not(HasSubstr("\n"))) << text;
  }
}

}  // namespace
}  // namespace covey::head
