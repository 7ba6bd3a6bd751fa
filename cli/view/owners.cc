#include "cli/view/owners.h"

#include <cmath>
#include <map>
#include <tuple>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/resources.h"
#include "common/text.h"
#include "common/view/layout.h"

namespace covey::cli {
namespace {

// Up to this many siblings with one name keep their own lines, and so their ids.
constexpr size_t kMostUnfolded = 3;
constexpr size_t kMostLinesOfSiblings = 32;
constexpr size_t kMostReasons = 5;
constexpr size_t kMostNodes = 4;

// The items with equal keys together, in the order of the first of each.
template <typename Item, typename KeyOf>
std::vector<std::vector<Item>> GroupBy(const std::vector<Item>& items, KeyOf key_of) {
  std::map<decltype(key_of(items.front())), size_t> places;
  std::vector<std::vector<Item>> groups;
  for (const Item& item : items) {
    const auto [place, is_new] = places.try_emplace(key_of(item), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(item);
  }
  return groups;
}

// Rounded as amounts are, so that three tenths show as 0.3.
void AddTo(double& sum, double amount) { sum = std::round((sum + amount) * kWhole) / kWhole; }

void AddTo(ResourceMap& sum, const ResourceMap& more) {
  for (const auto& [name, amount] : more) AddTo(sum[name], amount);
}

// "3 CPU on n1 and n2 (1 CPU lent)".
std::string DescribeLeases(const std::vector<const v1::Lease*>& leases) {
  ResourceMap all;
  double lent = 0;
  ResourceMap in_group;
  for (const v1::Lease* lease : leases) {
    AddTo(all, lease->resources());
    if (lease->in_group()) AddTo(in_group, lease->resources());
    const auto cpus = lease->resources().find(std::string(kCpu));
    if (lease->lent() && cpus != lease->resources().end()) AddTo(lent, cpus->second);
  }
  std::vector<std::string> nodes;
  for (const auto& some : GroupBy(leases, [](const v1::Lease* lease) { return lease->node(); })) {
    nodes.push_back(some.front()->node());
  }
  std::vector<std::string> notes;
  if (leases.size() == 1 && !leases.front()->gpus().empty()) {
    notes.push_back("GPU " + absl::StrJoin(leases.front()->gpus(), ", "));
  }
  if (!in_group.empty()) notes.push_back(FormatResources(in_group) + " from a group");
  if (lent > 0) notes.push_back(FormatResource(kCpu, lent) + " lent");
  return absl::StrCat(FormatResources(all), " on ", JoinWords(nodes, kMostNodes),
                      notes.empty() ? "" : absl::StrCat(" (", absl::StrJoin(notes, "; "), ")"));
}

std::string DescribeHoldings(const Owners& owners) {
  std::vector<const v1::Lease*> own;
  std::vector<const v1::Lease*> reserved;
  ResourceMap held;
  ResourceMap below;
  for (const v1::Owner* owner : owners) {
    for (const v1::Lease& lease : owner->leases())
      (lease.reserved() ? reserved : own).push_back(&lease);
    AddTo(held, owner->held());
    for (const v1::Owner& child : owner->children()) AddTo(below, child.held());
  }
  std::vector<std::string> parts;
  if (!own.empty()) parts.push_back(DescribeLeases(own));
  if (!reserved.empty()) parts.push_back(DescribeLeases(reserved) + " as a group for children");
  if (parts.empty()) return FormatResources(held);
  if (!below.empty()) parts.push_back(FormatResources(below) + " below");
  return absl::StrJoin(parts, ", and ");
}

// One line for `owners`, which are of one kind, and then what is below them. `are_the_rest` if they
// differ in their names.
void AppendFolded(std::string& out, const Owners& owners, bool are_the_rest,
                  const std::string& indent);

void AppendSiblings(std::string& out, const Owners& siblings, const std::string& indent) {
  const auto likeness = [](const v1::Owner* owner) {
    return std::tuple(owner->kind(), owner->ending(), owner->name());
  };
  size_t lines = 0;
  Owners rest;
  for (const Owners& alike : GroupBy(siblings, likeness)) {
    if (lines >= kMostLinesOfSiblings) {
      rest.insert(rest.end(), alike.begin(), alike.end());
    } else if (alike.size() > kMostUnfolded) {
      AppendFolded(out, alike, false, indent);
      ++lines;
    } else {
      for (const v1::Owner* owner : alike) AppendFolded(out, {owner}, false, indent);
      lines += alike.size();
    }
  }
  const auto kind = [](const v1::Owner* owner) {
    return std::pair(owner->kind(), owner->ending());
  };
  for (const Owners& some : GroupBy(rest, kind)) AppendFolded(out, some, some.size() > 1, indent);
}

// "actor Learner holds", "8 actors Worker are ending and hold", "900 more actors hold".
std::string SubjectAndVerb(const Owners& owners, bool are_the_rest) {
  const v1::Owner& first = *owners.front();
  // The head lists queues of tasks, so their number is not that of the tasks.
  const bool are_tasks = first.kind() == "tasks";
  const bool many = are_tasks || owners.size() > 1;
  const std::string kind = (are_the_rest ? "more " : "") + first.kind();
  std::string text = many && !are_tasks ? Plural(std::ssize(owners), kind) : kind;
  if (!are_the_rest && !first.name().empty()) absl::StrAppend(&text, " ", first.name());
  if (first.ending()) absl::StrAppend(&text, many ? " are" : " is", " ending and");
  return absl::StrCat(text, many ? " hold " : " holds ");
}

void AppendFolded(std::string& out, const Owners& owners, bool are_the_rest,
                  const std::string& indent) {
  std::string line = SubjectAndVerb(owners, are_the_rest) + DescribeHoldings(owners);
  if (owners.size() == 1 && !owners.front()->id().empty()) {
    absl::StrAppend(&line, "  [", owners.front()->id(), "]");
  }
  absl::StrAppend(&out, indent, Printable(line), "\n");

  Owners children;
  std::vector<std::string> reasons;
  for (const v1::Owner* owner : owners) {
    for (const v1::Owner& child : owner->children()) children.push_back(&child);
    if (!owner->wait_reason().empty()) reasons.push_back(owner->wait_reason());
  }
  const std::string deeper = indent + "  ";
  AppendSiblings(out, children, deeper);
  out += FormatReasons(reasons, deeper);
}

}  // namespace

std::string FormatOwners(const Owners& owners) {
  std::string text;
  AppendSiblings(text, owners, "");
  return text;
}

std::string FormatReasons(const std::vector<std::string>& reasons, const std::string& indent) {
  std::string text;
  size_t lines = 0;
  size_t left = reasons.size();
  for (const auto& same : GroupBy(reasons, [](absl::string_view reason) { return reason; })) {
    if (++lines > kMostReasons) return absl::StrCat(text, indent, "and ", left, " more\n");
    left -= same.size();
    absl::StrAppend(
        &text, indent, Printable(same.front()),
        same.size() > 1 ? absl::StrCat(" (and ", same.size() - 1, " more like it)") : "", "\n");
  }
  return text;
}

}  // namespace covey::cli
