// Fits a line by gradient descent. One actor keeps the weights, and others, each with a share of
// the data, compute gradients.

#include <cmath>
#include <iostream>
#include <random>
#include <vector>

#include <covey/covey.h>

struct Line {
  double slope = 0;
  double offset = 0;
};

constexpr Line kTruth = {.slope = 3, .offset = -2};

class Server {
 public:
  explicit Server(double rate) : rate_(rate) {}

  Line Weights() const { return weights_; }

  void Apply(const Line& gradient) {
    weights_.slope -= rate_ * gradient.slope;
    weights_.offset -= rate_ * gradient.offset;
  }

 private:
  double rate_;
  Line weights_;
};

class Learner {
 public:
  explicit Learner(int seed) {
    std::mt19937 random(seed);
    std::normal_distribution<double> normal;
    for (Point& point : points_) {
      point.x = normal(random);
      point.y = kTruth.slope * point.x + kTruth.offset + 0.1 * normal(random);
    }
  }

  // Of half the mean squared error.
  Line Gradient(const Line& weights) const {
    Line gradient;
    for (const auto [x, y] : points_) {
      const double error = (weights.slope * x + weights.offset - y) / points_.size();
      gradient.slope += error * x;
      gradient.offset += error;
    }
    return gradient;
  }

 private:
  struct Point {
    double x;
    double y;
  };

  std::vector<Point> points_ = std::vector<Point>(1000);
};

int main(int argc, char** argv) {
  if (const absl::Status status = covey::Init(argc, argv); !status.ok()) {
    std::cerr << status << "\n";
    return 1;
  }
  const covey::Actor<Server> server = covey::Spawn<Server>(0.05);
  std::vector<covey::Actor<Learner>> learners;
  for (int seed = 1; seed <= 4; ++seed) learners.push_back(covey::Spawn<Learner>(seed));

  // The server runs these calls in order, so each step sees all the gradients of the one before.
  for (int step = 0; step < 100; ++step) {
    const covey::Ref<Line> weights = server.Call<&Server::Weights>();
    for (const covey::Actor<Learner>& learner : learners) {
      server.Call<&Server::Apply>(learner.Call<&Learner::Gradient>(weights));
    }
  }

  const absl::StatusOr<Line> line = covey::Get(server.Call<&Server::Weights>());
  if (!line.ok()) {
    std::cerr << line.status() << "\n";
    return 1;
  }
  std::cout << "slope " << line->slope << ", offset " << line->offset << "\n";
  return std::hypot(line->slope - kTruth.slope, line->offset - kTruth.offset) < 0.02 ? 0 : 1;
}
