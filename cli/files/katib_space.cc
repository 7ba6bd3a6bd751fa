#include "cli/files/katib_space.h"

#include <cmath>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "cli/files/form.h"
#include "cli/files/space.h"
#include "common/text.h"
#include "common/value.h"

namespace covey::cli {
namespace {

// Katib's items are all text. One that looks like a number is a number in the results.
v1::Value ItemValue(const std::string& text) {
  v1::Value value = PlainValue(text);
  if (value.has_boolean() || ValueText(value) != text) {
    value.Clear();
    value.set_text(text);
  }
  return value;
}

// Katib writes an absent number as "".
const Node* Given(const Node* node) {
  return node && node->kind == Node::kScalar && node->text.empty() ? nullptr : node;
}

double Rounded(double number, int decimals) {
  return ParseNumber(absl::StrFormat("%.*f", decimals, number)).value_or(number);
}

// Lowers `max` by a step if the grid lands on it. A range of one point keeps it.
void LeaveOutMax(v1::Range& range) {
  const double step = range.has_step() ? range.step() : (range.integer() ? 1 : 0);
  if (step <= 0 || range.min() >= range.max()) return;
  int decimals = 0;
  while (Rounded(range.min(), decimals) != range.min() || Rounded(step, decimals) != step) {
    ++decimals;
  }
  const double steps = std::round((range.max() - range.min()) / step);
  if (Rounded(range.min() + steps * step, decimals) == range.max()) {
    range.set_max(Rounded(range.min() + (steps - 1) * step, decimals));
  }
}

void RefuseKeys(Draft& draft, const Fields& space, std::initializer_list<const char*> keys,
                const std::string& type) {
  for (const char* key : keys) {
    const Node* node = Given(space.Get(key));
    if (!node || (node->kind == Node::kList && node->items.empty())) continue;
    draft.Fault(node->place, absl::StrCat("a parameter of type ", type, " has no ", Quoted(key),
                                          "; remove it, or change \"parameterType\""));
  }
}

v1::Range ReadRange(Draft& draft, const Fields& space, const std::string& field) {
  v1::Range range;
  range.set_min(ReadNumber(draft, space.Need("min")).value_or(0));
  range.set_max(ReadNumber(draft, space.Need("max")).value_or(0));
  if (const auto step = ReadNumber(draft, Given(space.Get("step")))) range.set_step(*step);
  for (const char* key : {"min", "max", "step"}) {
    if (const Node* part = space.Get(key)) draft.Record(field + ".range." + key, part->place);
  }
  const Node* node = Given(space.Get("distribution"));
  const std::string distribution =
      ReadChoice(draft, node, "uniform logUniform normal logNormal unknown").value_or("");
  if (draft.experiment().search() == "grid") return range;
  range.set_log(distribution.starts_with("log"));
  if (distribution == "normal" || distribution == "logNormal") range.mutable_normal();
  return range;
}

void ReadParameter(Draft& draft, const Node& node, const std::string& field, bool half_open) {
  v1::Parameter& parameter = *draft.experiment().add_parameters();
  const Fields fields(draft, &node, {.keys = "name parameterType feasibleSpace", .lenient = true});
  parameter.set_name(ReadText(draft, fields.Need("name")).value_or(""));
  const std::optional<std::string> type =
      ReadChoice(draft, fields.Need("parameterType"), "int double categorical discrete");
  const Fields space(draft, fields.Need("feasibleSpace"), {"min max step list distribution"});
  if (type == "int" || type == "double") {
    RefuseKeys(draft, space, {"list"}, *type);
    v1::Range& range = *parameter.mutable_range() = ReadRange(draft, space, field);
    range.set_integer(type == "int");
    if (half_open && draft.experiment().search() == "grid") LeaveOutMax(range);
  } else if (type) {
    RefuseKeys(draft, space, {"min", "max", "step"}, *type);
    for (const Node& item : ReadList(draft, space.Need("list"))) {
      draft.Record(absl::StrCat(field, ".values[", parameter.values_size(), "]"), item.place);
      *parameter.add_values() = ItemValue(ReadText(draft, &item).value_or(""));
    }
  }
}

}  // namespace

void ReadKatibParameters(Draft& draft, const Node& parameters, bool half_open) {
  draft.Record("parameters", parameters.place);
  for (const Node& item : ReadList(draft, &parameters)) {
    const std::string field =
        absl::StrCat("parameters[", draft.experiment().parameters_size(), "]");
    draft.Read(field, item.place, [&] { ReadParameter(draft, item, field, half_open); });
  }
}

}  // namespace covey::cli
