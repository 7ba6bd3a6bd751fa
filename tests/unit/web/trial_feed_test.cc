#include "head/web/trial_feed.h"

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "head/web/trial_columns.h"
#include "tests/support/proto.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/web/json.h"

namespace covey::head {
namespace {

using ::testing::Each;
using ::testing::Pair;

class Feeding : public Folder {
 protected:
  // A page in a browser.
  struct Client {
    std::string cursor;
    std::map<int, int> states;
    bool was_reset = false;
    bool has_more = false;
  };

  void Set(int first, int last, const std::string& state) {
    std::string write;
    for (int id = first; id <= last; ++id) {
      // So a page holds about a hundred.
      absl::StrAppend(&write, "trials { trial { id: ", id, " state: ", state, " node: '",
                      std::string(10'000, 'n'), "' } }");
    }
    Apply(write);
  }

  // Returns the ids in one answer.
  std::vector<double> Ask(Client& client) {
    ExperimentReader reader = Reader();
    const ReadJson table(feed_.Read(reader, client.cursor)->json);
    client.cursor = table["cursor"].string_value();
    client.has_more = table["more"].bool_value();
    client.was_reset = table["reset"].bool_value();
    const std::vector<double> states = table.Numbers("state");
    std::vector<double> ids = table.Numbers("id");
    for (size_t i = 0; i < ids.size(); ++i) {
      client.states[static_cast<int>(ids[i])] = static_cast<int>(states[i]);
    }
    return ids;
  }

  void CatchUp(Client& client) {
    do {
      Ask(client);
    } while (client.has_more);
  }

  TrialFeed feed_;
};

TEST_F(Feeding, EachClientGetsAllTrialsAndThenOnlyWhatHasChanged) {
  Client early;
  Client late;
  Set(1, 1, "SUCCEEDED");
  Set(2, 2, "FAILED");
  Set(3, 3, "RUNNING");
  EXPECT_THAT(Ask(early), ElementsAre(1, 2, 3));
  EXPECT_TRUE(early.was_reset);
  EXPECT_THAT(Ask(early), IsEmpty());

  Set(3, 4, "SUCCEEDED");
  EXPECT_THAT(Ask(late), ElementsAre(1, 2, 3, 4));
  Set(2, 2, "RUNNING");
  EXPECT_THAT(Ask(late), ElementsAre(2));
  EXPECT_THAT(Ask(early), ElementsAre(3, 2, 4));
  EXPECT_FALSE(early.was_reset);
  EXPECT_EQ(early.states, late.states);
}

TEST_F(Feeding, NoChangeIsLostBetweenPages) {
  Client client;
  Set(1, 300, "PENDING");
  ASSERT_LT(Ask(client).size(), 300);
  Set(1, 300, "RUNNING");
  CatchUp(client);
  Ask(client);
  ASSERT_TRUE(client.has_more);
  Set(1, 300, "SUCCEEDED");
  CatchUp(client);
  CatchUp(client);
  EXPECT_EQ(client.states.size(), 300);
  EXPECT_THAT(client.states, Each(Pair(::testing::_, v1::Trial::SUCCEEDED)));
}

TEST_F(Feeding, ATrialWhoseHeadHasDiedNoLongerRuns) {
  Client client;
  Set(1, 1, "RUNNING");
  Ask(client);
  writer_.reset();
  Ask(client);
  EXPECT_THAT(client.states, ElementsAre(Pair(1, v1::Trial::PENDING)));
}

TEST_F(Feeding, ACursorThatIsNotItsOwnStartsAgain) {
  Client client;
  Set(1, 2, "SUCCEEDED");
  Ask(client);
  feed_ = {};
  for (const std::string& cursor : {client.cursor, std::string("nonsense")}) {
    client.cursor = cursor;
    EXPECT_THAT(Ask(client), ElementsAre(1, 2));
    EXPECT_TRUE(client.was_reset);
  }
}

TEST(Columns, HaveNullsWhereATrialLacksAValueAndLoseNoDigit) {
  ShownMetrics shown;
  TrialColumns columns(shown);
  columns.Add(Proto<internal::TrialRecord>(R"(trial {
      id: 1 parameters { values { name: "seed" value { integer: 9007199254740993 } } } })"));
  columns.Add(Proto<internal::TrialRecord>(R"(trial {
      id: 2 parameters { values { name: "a\"b" value { real: 0.30000000000000004 } } }
      metrics { key: "y" value: inf } })"));
  EXPECT_THAT(columns.Members(),
              HasSubstr(R"("parameters":[{"name":"seed","values":["9007199254740993",null]},)"
                        R"({"name":"a\"b","values":[null,0.30000000000000004]}],)"
                        R"("metrics":[{"name":"y","values":[null,"Infinity"]}],)"
                        R"("moreMetrics":false)"));
}

TEST(Columns, SayWhenThereAreMoreMetricsThanAreShown) {
  ShownMetrics shown;
  TrialColumns columns(shown);
  internal::TrialRecord record;
  for (size_t i = 0; i <= ShownMetrics::kMost; ++i) {
    (*record.mutable_trial()->mutable_metrics())[std::to_string(i)] = 1;
  }
  columns.Add(record);
  const ReadJson table("{" + columns.Members() + "}");
  EXPECT_EQ(table["metrics"].list_value().values_size(), ShownMetrics::kMost);
  EXPECT_TRUE(table["moreMetrics"].bool_value());
}

}  // namespace
}  // namespace covey::head
