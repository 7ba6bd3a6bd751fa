// Fits a line, and serves it from two replicas: to a handle, and over HTTP until it is interrupted.
//
//   serve_model [PORT]
//   curl 'http://127.0.0.1:8000/line?x=10'

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <covey/serve.h>

namespace serve = covey::serve;

struct Point {
  double x;
  double y;
};

class Line {
 public:
  // By least squares.
  explicit Line(const std::vector<Point>& points) {
    Point mean = {};
    for (const auto [x, y] : points) {
      mean.x += x / points.size();
      mean.y += y / points.size();
    }
    double covariance = 0;
    double variance = 0;
    for (const auto [x, y] : points) {
      covariance += (x - mean.x) * (y - mean.y);
      variance += (x - mean.x) * (x - mean.x);
    }
    slope_ = covariance / variance;
    offset_ = mean.y - slope_ * mean.x;
  }

  double Predict(double x) const { return slope_ * x + offset_; }

  serve::Response HandleHttp(const serve::Request& request) const {
    double x = 0;
    if (!absl::SimpleAtod(request.Query("x").value_or(""), &x)) {
      return {.status = 400, .body = "give a number, as in ?x=10\n"};
    }
    return {.body = absl::StrCat(Predict(x), "\n")};
  }

 private:
  double slope_;
  double offset_;
};

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

int main(int argc, char** argv) {
  Require(covey::Init(argc, argv));
  Require(serve::Start({.port = argc > 1 ? std::atoi(argv[1]) : 8000}));

  const std::vector<Point> points = {{0, -2.1}, {1, 1.1}, {2, 4.1}, {3, 6.9}};
  const absl::StatusOr<serve::Handle<Line>> line =
      serve::Deploy<Line>({.route_prefix = "/line", .replicas = 2, .cpus = 0.5}, points);
  Require(line.status());

  const absl::StatusOr<double> y = covey::Get(line->Call<&Line::Predict>(5));
  Require(y.status());
  std::cout << "at 5 the line is at " << *y << '\n' << std::flush;

  const absl::StatusOr<serve::ServeStatus> status = serve::Status();
  Require(status.status());
  for (const serve::Listener& listener : status->listeners) {
    if (listener.error.empty()) std::cerr << "try http://" + listener.address + "/line?x=10\n";
  }
  pause();
}
