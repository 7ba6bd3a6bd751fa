#include "cli/commands/syntax.h"

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace covey::cli {
namespace {

absl::Status ReadAmount(absl::string_view name, const std::string& text, ResourceMap& offer) {
  std::optional<double> amount = ParseNumber(text);
  if (absl::AsciiStrToLower(name) == kMemory) {
    COVEY_ASSIGN_OR_RETURN(amount, ParseBytes(text));
  }
  if (!amount) return Expected("a number", text);
  offer[std::string(name)] = *amount;
  return Resources::FromMap(offer).status();
}

}  // namespace

absl::Status Expected(absl::string_view what, absl::string_view given) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", what, ", not \"", given, "\""));
}

absl::StatusOr<std::pair<std::string, std::string>> SplitPair(const std::string& text,
                                                              absl::string_view form) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals >= text.size() - 1) return Expected(form, text);
  return std::pair(text.substr(0, equals), text.substr(equals + 1));
}

CLI::Option* Syntax::Add(const std::string& names, const std::string& form, const std::string& help,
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

CLI::Option* Syntax::Text(const std::string& names, const std::string& form,
                          const std::string& help, std::string& text) {
  return Add(names, form, help, [&text](const std::string& value) {
    text = value;
    return value.empty() ? Expected("some text", value) : absl::OkStatus();
  });
}

void Syntax::Required(const std::string& name, const std::string& help, std::string& text) {
  Text(name, "", help, text)->required();
}

void Syntax::Flag(const std::string& names, const std::string& help, bool& flag) {
  app_.add_flag_callback(names, [&flag] { flag = true; }, help);
}

void Syntax::HiddenFlag(const std::string& names, bool& flag) {
  app_.add_flag(names, flag)->group("");
}

void Syntax::HostAndPort(const std::string& names, const std::string& help, int default_port,
                         std::optional<Address>& address) {
  Add(names, "HOST:PORT", help, [default_port, &address](const std::string& value) {
    COVEY_ASSIGN_OR_RETURN(address, ParseAddress(value, default_port));
    return absl::OkStatus();
  });
}

void Syntax::Amount(const std::string& names, const std::string& help, absl::string_view resource) {
  Add(names, resource == kMemory ? "SIZE" : "N", help,
      [resource, &offer = options_.offer](const std::string& value) {
        return ReadAmount(resource, value, offer);
      });
}

void Syntax::CustomResources() {
  Add("--resource", "NAME=N", "Offer a resource of your own; repeatable",
      [&offer = options_.offer](const std::string& value) {
        COVEY_ASSIGN_OR_RETURN(const auto pair, SplitPair(value, "NAME=N"));
        return ReadAmount(pair.first, pair.second, offer);
      });
}

void Syntax::Setting(const std::string& name, const std::string& form, const std::string& help) {
  // Each is read as it comes, since the first objective is the one that ranks trials.
  Add("--" + name, form, help,
      [name, &run = options_.run](const std::string& value) {
        run.options.emplace_back(name, value);
        return absl::OkStatus();
      })
      ->trigger_on_parse()
      ->group("Experiment (these replace what FILE says)");
}

void Syntax::PassedOn(const std::string& name, const std::string& form, const std::string& help) {
  std::vector<std::string>& words = options_.passed_on;
  if (form.empty()) {
    app_.add_flag_callback(name, [name, &words] { words.push_back(name); }, help);
    return;
  }
  Add(name, form, help, [name, &words](const std::string& value) {
    words.push_back(absl::StrCat(name, "=", value));
    return absl::OkStatus();
  });
}

void Syntax::Pairs(const std::string& help, std::vector<std::string>& pairs) {
  const auto read = [&pairs](const std::string& value) {
    pairs.push_back(value);
    const size_t equals = value.find('=');
    return equals > 0 && equals < value.size() ? absl::OkStatus() : Expected("KEY=VALUE", value);
  };
  Add("ARGUMENTS", "", help, read)->expected(0, -1)->allow_extra_args();
}

void Syntax::Suggest(const std::string& name, Suggester values) {
  suggesters_[app_.get_option(name)] = std::move(values);
}

std::vector<std::string> Syntax::SuggestionsFor(const CLI::Option* option) const {
  const auto found = suggesters_.find(option);
  return found == suggesters_.end() ? std::vector<std::string>() : found->second();
}

}  // namespace covey::cli
