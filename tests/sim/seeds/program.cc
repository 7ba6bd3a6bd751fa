// A driver with a tree of tasks, generators and actors, whose every value is known beforehand.
// After harm a value may be an error instead, but is never wrong.

#include <array>

#include "tests/sim/seeds/scene.h"

// A Body is kept for as long as its coroutines run, and its captures with it.
// NOLINTBEGIN(performance-unnecessary-value-param)

namespace covey::sim {
namespace {

class Program final : public Work {
 public:
  Program(Scene& scene, std::string name) : scene_(scene), name_(std::move(name)) {}

  void Tend() override {
    if (std::exchange(started_, true)) {
      SIM_REQUIRE(finished_ || scene_.harmed || driver_.runs(), name_, " lost its driver");
      return;
    }
    scene_.Note(name_ + " begins");
    driver_ = scene_.StartDriver(BodyAt(Place()));
  }

  bool IsDone() const override { return started_ && !driver_.runs(); }
  std::string Describe() const override { return name_ + " waits for " + awaited_; }

 private:
  // Where in the tree a routine runs.
  struct Place {
    int depth = 0;

    // What it leaves unfinished may end with its owner.
    bool is_under_actor = false;

    // Its owner is to be killed, so anything may fail.
    bool is_doomed = false;
  };

  struct Child {
    Ref actor;
    int64_t calls = 0;
  };

  // What one routine has.
  struct Frame {
    std::vector<Ref> known;
    std::vector<Child> children;
  };

  enum Move {
    kPut,
    kTask,
    kCall,
    kGet,
    kSleep,
    kForget,
    kCancel,
    kStream,
    kSubtask,
    kSubtree,
    kKill,
    kMoves
  };

  Body BodyAt(Place place) { return std::bind_front(&Program::Run, this, place); }

  // Adds its inputs, after a while.
  Body Adder() {
    const bool large = scene_.OneIn(2);
    const Duration time = scene_.OneIn(2) ? scene_.UpTo(3s) : Duration();
    return [=](SimProcess& process, std::vector<Datum> inputs) -> Routine {
      co_await process.Sleep(time);
      Datum sum = {.large = large};
      for (const Datum& input : inputs) sum.number += input.number;
      co_return sum;
    };
  }

  // As the nth call of its kind to an actor. Only after harm may one be skipped.
  Body InTurn(int64_t n, Place place, const Body& body) {
    return [=, this](SimProcess& actor, std::vector<Datum> inputs) {
      const int64_t last = std::exchange(actor.state.number, n);
      SIM_REQUIRE(n == last + 1 || (n > last && MayFail(place)), "an actor ran call ", n,
                  " after call ", last);
      return body(actor, std::move(inputs));
    };
  }

  // Yields 1, 2 and so on.
  Body Counter(int64_t items, bool may_be_large) {
    return [=, this](SimProcess& process, std::vector<Datum> /*inputs*/) -> Routine {
      for (int64_t n = 1; n <= items; ++n) {
        co_await process.Sleep(scene_.UpTo(1s));
        const Datum item = {.number = n, .large = may_be_large && scene_.OneIn(2)};
        co_await process.Yield(item);
      }
      co_return Datum();
    };
  }

  CallOptions Anywhere(double cpus) {
    return {.cpus = cpus,
            .near = std::array{"", "east", "west"}[scene_.Below(3)],
            .retries = scene_.Below(4)};
  }

  bool MayFail(Place place) const { return scene_.harmed || place.is_doomed; }

  void Check(Place place, const Datum& got, int64_t want) const {
    if (!got.failure) return SIM_REQUIRE(got.number == want, "got ", got.number, " for ", want);
    scene_.CheckFailure("a call", *got.failure, place.is_doomed);
  }

  SimProcess::Step<Datum> Get(SimProcess& p, Place place, const Ref& ref) {
    if (place.depth == 0) awaited_ = absl::StrCat("object ", Raw(ref->node), ":", ref->serial);
    return p.Get(ref);
  }

  void Learn(Frame& frame, const Ref& ref, int64_t value) {
    values_[*ref] = value;
    frame.known.push_back(ref);
  }

  // The moves that do not wait. Returns the call of one that is to be waited for.
  Ref Make(Move move, SimProcess& p, Place place, Frame& frame, const Ref& input) {
    const int64_t value = values_.at(*input);
    const Datum holding = {.refs = {input}};
    Place below = place;
    ++below.depth;
    if (move == kTask) {
      Learn(frame, p.Task(Adder(), Anywhere(0.5 * scene_.Below(3)), {3}, {input}), value + 3);
    } else if (move == kCall) {
      Child& child = frame.children[scene_.Below(frame.children.size())];
      const Body method = InTurn(++child.calls, place, Adder());
      Learn(frame, p.Call(child.actor, method, {5}, {input}), value + 5);
    } else if (move == kForget && frame.known.size() > 1) {
      frame.known.erase(frame.known.begin() + scene_.Below(frame.known.size()));
    } else if (move == kCancel) {
      p.Cancel(p.Task(Adder(), Anywhere(1), {}, {input}), scene_.OneIn(2));
    } else if (move == kSubtask) {
      return p.Task(BodyAt(below), Anywhere(1), holding);
    } else if (move == kSubtree) {
      below.is_under_actor = true;
      return p.Call(frame.children.back().actor, BodyAt(below), holding);
    }
    return nullptr;
  }

  // Reads a generator's items, each once and in order, and may drop it before its end. A driver's
  // task that has no limit to its retries outlasts any harm.
  Routine ReadStream(Place place, SimProcess& p, Frame& frame) {
    const bool is_sure = place.depth == 0 && scene_.OneIn(2);
    const bool is_method = !is_sure && !frame.children.empty() && scene_.OneIn(2);
    const int64_t items = scene_.Below(5);
    CallOptions options = Anywhere(0.5);
    if (is_sure) options.retries = -1;
    Ref rest =
        p.Stream(is_method ? frame.children[0].actor : nullptr, Counter(items, !is_sure), options);
    for (int64_t n = 1; n <= items + 1 && !scene_.OneIn(8); ++n) {
      const Datum link = co_await Get(p, place, rest);
      if (link.failure) {
        SIM_REQUIRE(!is_sure || scene_.power_was_cut,
                    "a task did not run again: ", link.failure->ShortDebugString());
        Check(place, link, 0);
        break;
      }
      SIM_REQUIRE(link.refs.empty() == (n > items), "a stream of ", items, " is wrong at ", n);
      if (link.refs.empty()) break;
      Learn(frame, link.refs[0], n);
      rest = link.refs[1];
    }
    co_return Datum();
  }

  // Kills an actor in the middle of a tree of its own. Its name is free at once.
  Routine KillOne(Place place, SimProcess& p) {
    CallOptions options = Anywhere(0.05);
    options.name = absl::StrCat(name_, "-", ++last_name_);
    const Ref actor = co_await p.Actor(options);
    const Body tree = BodyAt({place.depth + 1, true, true});
    const Ref busy = p.Call(actor, tree);
    co_await p.Sleep(scene_.UpTo(2s));
    const Ref found = co_await p.Find(options.name);
    SIM_REQUIRE(found ? found == actor : MayFail(place), "the name ", options.name, " is lost");
    co_await p.Kill(actor);
    scene_.on_acknowledged();
    const Ref late = p.Call(actor, Adder());
    const Datum got = co_await Get(p, place, late);
    const Ref left = co_await p.Find(options.name);
    SIM_REQUIRE((got.failure && !left) || scene_.power_was_cut, "an actor outlives its kill");
    co_return Datum();
  }

  // Makes values in all the ways that there are, checks some, and returns one inside a list.
  Routine Run(Place place, SimProcess& p, std::vector<Datum> inputs) {
    Frame frame = {.known = inputs[0].refs};
    const Datum one = {1};
    const Ref first = co_await p.Put(one);
    Learn(frame, first, 1);
    for (int steps = place.depth == 0 ? 30 : 4; steps > 0; --steps) {
      const auto move = static_cast<Move>(scene_.Below(place.depth < 2 ? kMoves : kSubtask));
      const Ref input = frame.known[scene_.Below(frame.known.size())];
      const CallOptions small = Anywhere(0.05);
      if ((move == kCall || move == kSubtree) && frame.children.size() < 2) {
        const Ref actor = co_await p.Actor(small);
        frame.children.push_back({actor});
      }
      if (move == kPut) {
        const Datum datum = {.number = scene_.Below(1000), .large = scene_.OneIn(2)};
        const Ref stored = co_await p.Put(datum);
        Learn(frame, stored, datum.number);
      } else if (move == kGet) {
        Check(place, co_await Get(p, place, input), values_.at(*input));
      } else if (move == kSleep) {
        co_await p.Sleep(scene_.UpTo(8s));
      } else if (move == kKill) {
        co_await p.Do(KillOne(place, p));
      } else if (move == kStream) {
        co_await p.Do(ReadStream(place, p, frame));
      } else if (const Ref call = Make(move, p, place, frame, input)) {
        const Datum got = co_await Get(p, place, call);
        Check(place, got, 0);
        frame.known.insert(frame.known.end(), got.refs.begin(), got.refs.end());
      }
    }
    for (size_t i = 0; (place.depth == 0 || place.is_under_actor) && i < frame.known.size(); ++i) {
      Check(place, co_await Get(p, place, frame.known[i]), values_.at(*frame.known[i]));
    }
    finished_ |= place.depth == 0;
    const Datum result = {.refs = {frame.known.back()}, .large = scene_.OneIn(2)};
    co_return result;
  }

  Scene& scene_;
  const std::string name_;
  std::map<ObjectId, int64_t> values_;
  Driver driver_;
  std::string awaited_ = "its start";
  int last_name_ = 0;
  bool started_ = false;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Work> RandomProgram(Scene& scene, const std::string& name) {
  return std::make_unique<Program>(scene, name);
}

}  // namespace covey::sim

// NOLINTEND(performance-unnecessary-value-param)
