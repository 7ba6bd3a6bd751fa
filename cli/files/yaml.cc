#include "cli/files/yaml.h"

#include <algorithm>
#include <sstream>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/node/node.h>
#include <yaml-cpp/parser.h>

#include "common/text.h"

namespace covey::cli {
namespace {

constexpr size_t kDeepestNesting = 64;
constexpr size_t kMostDocuments = 1000;
constexpr size_t kMostNodes = 2'500'000;

// No sound file comes near it, and it ends most that are too long at a tenth of the cost.
constexpr size_t kMostItems = 250'000;
constexpr size_t kMostAliasBytes = 64 << 20;

constexpr const char* kTooDeep = "lists and maps are nested more than 64 deep";
constexpr const char* kTooMany = "the file has more than 2,500,000 keys and values; use ranges";
constexpr const char* kTooLong = "a list or a map has more than 250,000 items; use ranges";
constexpr const char* kOddSpace =
    "this line has a non-breaking or invisible space, as in text copied from a web page; type an "
    "ordinary space";

// The one way to stop yaml-cpp from an event handler is to throw.
struct Refusal {
  int line;
  const char* message;
};

bool HasOddSpace(absl::string_view text) {
  return absl::StrContains(text, "\u00a0") || absl::StrContains(text, "\u202f") ||
         absl::StrContains(text, "\u200b");
}

// The file's lines, for what yaml-cpp's events leave out. Only the ASCII in them is relied on,
// which is the same in each of YAML's encodings but for zero bytes and the byte order mark.
class Source {
 public:
  explicit Source(absl::string_view bytes) : text_(bytes) {
    std::erase(text_, '\0');
    text_.erase(0, text_.find_first_not_of("\xEF\xBB\xBF\xFE\xFF"));
    for (size_t i = 0; i < text_.size(); ++i) {
      if (text_[i] == '\n') starts_.push_back(i + 1);
    }
  }

  // All the text from `line` and `column` on, which count from 0.
  absl::string_view From(size_t line, size_t column = 0) const {
    if (line >= starts_.size()) return "";
    return absl::ClippedSubstr(text_, starts_[line] + column);
  }

  std::string Line(size_t line) const {
    const absl::string_view rest = From(line);
    return std::string(rest.substr(0, rest.find('\n')));
  }

 private:
  std::string text_;
  std::vector<size_t> starts_ = {0};
};

// yaml-cpp holds every token of a [...] or {...} in memory before it reports the first, so the
// handler's limits would come too late. Brackets in quotes count too, hence the margin.
void CheckFlowSize(absl::string_view bytes) {
  std::vector<size_t> commas_by_depth;
  size_t items = 0;
  int line = 0;
  for (const char c : bytes) {
    if (c == '\n') ++line;
    if ((c == ']' || c == '}') && !commas_by_depth.empty()) commas_by_depth.pop_back();
    if (c == '[' || c == '{') commas_by_depth.push_back(0);
    if (c == ',' && !commas_by_depth.empty() && ++commas_by_depth.back() > kMostItems) {
      throw Refusal{line, kTooLong};
    }
    if (c == '[' || c == '{' || c == ',') ++items;
    if (commas_by_depth.size() > 100 * kDeepestNesting) throw Refusal{line, kTooDeep};
    if (items > kMostNodes) throw Refusal{line, kTooMany};
  }
}

std::string ExplainSyntax(const Source& source, const YAML::Exception& error) {
  const std::string line = source.Line(error.mark.line);
  if (RE2::PartialMatch(line, "^ *\t")) return "this line is indented with a tab; use spaces";
  if (HasOddSpace(line)) return kOddSpace;
  if (RE2::PartialMatch(line, "\r.")) return "the lines end in CR alone; save with LF or CRLF";
  if (line.starts_with("```")) return "``` is Markdown, not YAML; remove the lines that have it";
  if (error.msg == YAML::ErrorMsg::MAP_VALUE && RE2::PartialMatch(line, R"(:\s.*:(\s|$))")) {
    return "YAML takes the second \": \" on this line for a key's; put the whole value in quotes, "
           "or write \"|\" after the key and the value on the next line";
  }
  if (error.msg == YAML::ErrorMsg::MAP_VALUE) {
    return "a key cannot start here; check its indentation, and that the line above has its \": \"";
  }
  if (error.msg == YAML::ErrorMsg::END_OF_SEQ_FLOW ||
      error.msg == YAML::ErrorMsg::END_OF_MAP_FLOW) {
    return "a [...] or {...} on or above this line is not closed, or has an item that needs "
           "quotes, such as \"--lr={lr}\"";
  }
  if (RE2::PartialMatch(line, R"((:|^\s*-)\s+("[^"]*"|'[^']*'|\{\w+\})\s*[^\s,#\]}])")) {
    return "this value starts with a quote or a brace and goes on after it closes; put the whole "
           "value in quotes";
  }
  if (error.msg == YAML::ErrorMsg::END_OF_MAP || error.msg == YAML::ErrorMsg::END_OF_SEQ) {
    return "this line does not fit the ones above; check its indentation, and their quotes";
  }
  if (absl::StartsWith(error.msg, YAML::ErrorMsg::INVALID_ESCAPE)) {
    return "a backslash in double quotes starts an escape; use single quotes";
  }
  if (error.msg == YAML::ErrorMsg::UNKNOWN_ANCHOR) {
    return "\"*\" starts an alias, and no anchor has this name; put the value in quotes";
  }
  return absl::StrCat("this is not valid YAML: ", error.msg);
}

// Builds trees from yaml-cpp's events.
class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(Draft& draft, const Source& source, const std::vector<int>& lines)
      : draft_(draft), source_(source), lines_(lines) {}

  Place PlaceOf(int line) const {
    if (lines_.empty()) return {.line = std::max(line, 0) + 1};
    return {.line = lines_[std::clamp<int>(line, 0, lines_.size() - 1)]};
  }

  std::vector<Node> TakeDocuments() { return std::move(documents_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a token that can start no node, yaml-cpp reports empty documents for ever.
    if (std::exchange(document_start_, mark.pos) == mark.pos) {
      throw Refusal{mark.line, "this is not valid YAML: there is a stray \",\" or bracket"};
    }
    if (++document_count_ > kMostDocuments) {
      throw Refusal{mark.line, "the file has more than 1,000 documents"};
    }
    anchors_.clear();
  }

  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // Where nothing was written, `mark` is that of the next token, which may be the key "null".
    static const RE2 kWritten(R"(^(?:&\S+\s+)?(null|Null|NULL|~)(?:[\s,\]}]|$))");
    static const RE2 kWrittenKey(R"(^(null|Null|NULL|~))");
    Node node = NodeAt(Node::kNull, mark);
    RE2::PartialMatch(std::string(source_.From(mark.line, mark.column).substr(0, 100)),
                      AtKey() ? kWrittenKey : kWritten, &node.text);
    Add(std::move(node), anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Node node = NodeAt(Node::kScalar, mark);
    node.text = ToUtf8(value);
    node.style = StyleOf(mark, tag);
    if (node.text != value) {
      draft_.Fault(node.place, "this text is not UTF-8; save the file as UTF-8");
    } else if (node.style == Node::kPlain) {
      CheckPlainText(node);
    }
    Add(std::move(node), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw Refusal{mark.line, "this alias is inside its own anchor"};
    ChargeCopy(found->second, open_.size());
    Node copy = found->second;
    copy.place = PlaceOf(line_ = mark.line);
    Add(std::move(copy), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(NodeAt(Node::kList, mark), anchor);
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    Node node = NodeAt(Node::kMap, mark);
    if (style == YAML::EmitterStyle::Flow) node.style = Node::kBraces;
    Open(std::move(node), anchor);
  }

  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

 private:
  // A list or a map that has not ended yet.
  struct Collection {
    Node node;
    YAML::anchor_t anchor = YAML::NullAnchor;
    size_t item_count = 0;
    std::optional<Node> key;
    absl::flat_hash_map<std::string, int> key_lines;
    std::vector<Node> merged;
  };

  bool AtKey() const {
    return !open_.empty() && open_.back().node.kind == Node::kMap && !open_.back().key;
  }

  Node NodeAt(Node::Kind kind, const YAML::Mark& mark) {
    line_ = mark.line;
    if (++node_count_ > kMostNodes) throw Refusal{line_, kTooMany};
    return {.kind = kind, .place = PlaceOf(line_), .column = mark.column};
  }

  Node::Style StyleOf(const YAML::Mark& mark, const std::string& tag) {
    if (tag == "?") return Node::kPlain;
    if (absl::StartsWith(tag, "tag:yaml.org,2002:")) {
      return tag.ends_with(":str") ? Node::kQuoted : Node::kPlain;
    }
    if (tag != "!") {
      draft_.Fault(PlaceOf(mark.line),
                   absl::StrCat("YAML takes ", Quoted(tag), " for a tag; put the value in quotes"));
    }
    const absl::string_view written = source_.From(mark.line, mark.column);
    const char first = written.empty() ? ' ' : written.front();
    // yaml-cpp lets an open quote swallow the rest of the file.
    if ((first == '"' || first == '\'') && written.find(first, 1) == absl::string_view::npos) {
      throw Refusal{mark.line, "the quote that opens on this line is never closed"};
    }
    return first == '|' ? Node::kLiteralBlock : Node::kQuoted;
  }

  // Catches what word processors and web pages do to text, which YAML would take at face value.
  void CheckPlainText(const Node& node) {
    if (HasOddSpace(node.text)) draft_.Fault(node.place, kOddSpace);
    for (const char* quote : {"\u201c", "\u201d", "\u2018", "\u2019", "\u201e"}) {
      if (node.text.starts_with(quote)) {
        draft_.Fault(node.place, "this line has curly quotes, which do not quote; use \" or '");
      }
    }
  }

  void ChargeCopy(const Node& node, size_t depth) {
    copied_bytes_ += sizeof(Node) + node.key.size() + node.text.size();
    if (depth > kDeepestNesting) throw Refusal{line_, kTooDeep};
    if (copied_bytes_ > kMostAliasBytes) {
      throw Refusal{line_, "the anchors and aliases expand to more than 64 MiB"};
    }
    for (const Node& item : node.items) ChargeCopy(item, depth + 1);
  }

  void Open(Node node, YAML::anchor_t anchor) {
    if (open_.size() >= kDeepestNesting) throw Refusal{line_, kTooDeep};
    open_.push_back({.node = std::move(node), .anchor = anchor});
  }

  void Close() {
    Collection done = std::move(open_.back());
    open_.pop_back();
    for (Node& map : done.merged) {
      if (map.kind != Node::kMap) draft_.Fault(map.place, "\"<<\" merges maps only");
      for (Node& member : map.items) {
        if (done.key_lines.emplace(member.key, member.place.line).second) {
          done.node.items.push_back(std::move(member));
        }
      }
    }
    Add(std::move(done.node), done.anchor);
  }

  void Add(Node node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      ChargeCopy(node, 0);
      anchors_[anchor] = node;
    }
    if (!open_.empty() && !AtKey() && ++open_.back().item_count > kMostItems) {
      throw Refusal{line_, kTooLong};
    }
    if (open_.empty()) {
      if (node.kind != Node::kNull) documents_.push_back(std::move(node));
    } else if (open_.back().node.kind == Node::kList) {
      open_.back().node.items.push_back(std::move(node));
    } else if (AtKey()) {
      open_.back().key = std::move(node);
    } else {
      AddMember(open_.back(), std::move(node));
    }
  }

  void AddMember(Collection& map, Node value) {
    Node key = *std::exchange(map.key, std::nullopt);
    if (key.kind == Node::kList || key.kind == Node::kMap) {
      draft_.Fault(key.place,
                   "a key must be text; for a parameter's value write {name}, with "
                   "one pair of braces");
    } else if (key.text == "<<" && key.style == Node::kPlain) {
      if (value.kind != Node::kList) return map.merged.push_back(std::move(value));
      std::ranges::move(value.items, std::back_inserter(map.merged));
    } else if (const auto [first, is_new] = map.key_lines.emplace(key.text, key.place.line);
               !is_new) {
      draft_.Fault(key.place, RepeatedKey(key, value, first->second));
    } else {
      value.key = std::move(key.text);
      value.place = key.place;
      map.node.items.push_back(std::move(value));
    }
  }

  static std::string RepeatedKey(const Node& key, const Node& value, int first_line) {
    if (value.kind == Node::kNull && ParseNumber(key.text)) return kDecimalCommaAdvice;
    return absl::StrCat("the key ", Quoted(key.text), " is already on line ", first_line,
                        "; keep one of them");
  }

  Draft& draft_;
  const Source& source_;
  const std::vector<int>& lines_;
  std::vector<Node> documents_;
  std::vector<Collection> open_;
  absl::flat_hash_map<YAML::anchor_t, Node> anchors_;
  int line_ = 0;
  int document_start_ = -1;
  size_t document_count_ = 0;
  size_t node_count_ = 0;
  size_t copied_bytes_ = 0;
};

}  // namespace

const Node* Node::Find(absl::string_view name) const {
  const auto found = std::ranges::find(items, name, &Node::key);
  return kind == kMap && found != items.end() ? &*found : nullptr;
}

void EditText(Node& node, absl::FunctionRef<void(std::string&, Place)> edit) {
  edit(node.key, node.place);
  edit(node.text, node.place);
  for (Node& item : node.items) EditText(item, edit);
}

std::optional<std::vector<Node>> ParseYaml(Draft& draft, absl::string_view bytes,
                                           const std::vector<int>& lines) {
  const size_t faults_before = draft.fault_count();
  const Source source(bytes);
  TreeBuilder builder(draft, source, lines);
  try {
    CheckFlowSize(bytes);
    std::istringstream stream{std::string(bytes)};
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const Refusal& refusal) {
    draft.Fault(builder.PlaceOf(refusal.line), refusal.message);
  } catch (const YAML::Exception& error) {
    // An odd space after a key's colon shows only at the next key.
    const int line = error.mark.line;
    const bool above = HasOddSpace(source.Line(line - 1));
    draft.Fault(builder.PlaceOf(above ? line - 1 : line),
                above ? kOddSpace : ExplainSyntax(source, error));
  }
  if (draft.fault_count() > faults_before) return std::nullopt;
  return builder.TakeDocuments();
}

}  // namespace covey::cli
