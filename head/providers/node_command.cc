#include "head/providers/node_command.h"

#include <vector>

#include <absl/strings/str_cat.h>

#include "common/process.h"
#include "common/text.h"
#include "head/spec/placeholders.h"
#include "head/spec/shell_line.h"

namespace covey::head {
namespace {

// By slot.
std::vector<std::string> NodeValueNames() { return {"host", "name", "type", "index", "head"}; }
constexpr int kHostSlot = 0;

absl::Status CheckMention(const Mention& mention, bool has_hosts) {
  if (mention.kind == Mention::Kind::kValue && mention.slot == kHostSlot && !has_hosts) {
    return absl::InvalidArgumentError("{host} needs a list of \"hosts\" for this type of node");
  }
  // Other text in braces may well be a cloud client's own syntax.
  const std::string advice = DidYouMean(mention.name, NodeValueNames());
  if (mention.kind == Mention::Kind::kUndeclaredWord ||
      (mention.kind == Mention::Kind::kUndeclaredText && !advice.empty())) {
    return absl::InvalidArgumentError(
        absl::StrCat("unknown placeholder {", mention.name, "}",
                     advice.empty() ? "; the names are " + JoinWords(NodeValueNames()) : advice));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NodeCommand> NodeCommand::Compile(const v1::Command& command, bool has_hosts) {
  v1::Experiment values;
  for (const std::string& name : NodeValueNames()) values.add_parameters()->set_name(name);
  NodeCommand result;
  COVEY_ASSIGN_OR_RETURN(result.compiled_, CompileCommand(command, Slots(values)));
  if (result.compiled_.args.empty()) return absl::InvalidArgumentError("the command is empty");
  for (const TextTemplate& argument : result.compiled_.args) {
    for (const Mention& mention : argument.mentions) {
      COVEY_RETURN_IF_ERROR(CheckMention(mention, has_hosts));
    }
  }
  return result;
}

ProgramCall NodeCommand::Render(const LaunchKey& launch, const std::string& host,
                                const std::string& head) const {
  const std::vector<std::string> values = {host, launch.name, launch.type,
                                           absl::StrCat(launch.index), head};
  ProgramCall call = {.environment = OwnEnvironment({"COVEY_TOKEN=", kValueVariablePrefix})};
  for (const TextTemplate& argument : compiled_.args) call.args.push_back(argument.Fill(values));
  for (const TextTemplate& set : compiled_.env) call.environment.push_back(set.Fill(values));
  return call;
}

}  // namespace covey::head
