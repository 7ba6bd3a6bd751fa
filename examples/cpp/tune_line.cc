// Finds the step size, momentum and batch size with which gradient descent best fits a line. A
// searcher chooses the points, ASHA stops the hopeless ones early, and the winner's weights come
// back from its checkpoint.

#include <iostream>
#include <random>
#include <vector>

#include <covey/tune.h>

namespace tune = covey::tune;

struct Sample {
  double x;
  double y;
};

struct Model {
  double slope = 0;
  double offset = 0;
  double slope_speed = 0;
  double offset_speed = 0;
};

double Miss(const Model& model, const Sample& sample) {
  return model.slope * sample.x + model.offset - sample.y;
}

absl::Status Fit(tune::Trial& trial, const covey::Ref<std::vector<Sample>>& data) {
  const double rate = trial.Get<double>("rate").value();
  const double momentum = trial.Get<double>("momentum").value();
  const int batch = trial.Get<int>("batch").value();
  const covey::View<Sample> samples = covey::GetView(data).value();

  // After a crash or a resume, this is where the trial had come to.
  Model model = trial.Restore<Model>().value();
  while (true) {
    for (size_t first = 0; first < samples.size(); first += batch) {
      model.slope_speed *= momentum;
      model.offset_speed *= momentum;
      for (const Sample& sample : samples.subspan(first, batch)) {
        model.slope_speed -= rate * Miss(model, sample) * sample.x / batch;
        model.offset_speed -= rate * Miss(model, sample) / batch;
      }
      model.slope += model.slope_speed;
      model.offset += model.offset_speed;
    }
    double loss = 0;
    for (const Sample& sample : samples) loss += Miss(model, sample) * Miss(model, sample);
    if (!trial.Report({{"loss", loss / samples.size()}}, model)) return absl::OkStatus();
  }
}

int main(int argc, char** argv) {
  if (const absl::Status status = covey::Init(argc, argv); !status.ok()) {
    std::cerr << status << "\n";
    return 1;
  }
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  std::vector<Sample> samples(1024);
  for (Sample& sample : samples) {
    sample.x = normal(random);
    sample.y = 3 * sample.x - 2 + 0.1 * normal(random);
  }

  const tune::Experiment experiment = {
      .parameters = {tune::LogUniform("rate", 1e-5, 10), tune::Uniform("momentum", 0, 0.95),
                     tune::Choice("batch", {16, 64, 256})},
      .objective = tune::Minimize("loss"),
      .search = "tpe",
      .scheduler = tune::Asha({.max_steps = 16}),
      .trials = 30,
      .seed = 7,
  };
  const absl::StatusOr<tune::Results> results = tune::Run<Fit>(experiment, covey::Put(samples));
  const absl::StatusOr<tune::Result> best = results.ok() ? results->Best() : results.status();
  const absl::StatusOr<Model> model = best.ok() ? best->Restore<Model>() : best.status();
  if (!model.ok()) {
    std::cerr << model.status() << "\n";
    return 1;
  }
  std::cout << "slope " << model->slope << ", offset " << model->offset << "\n";
}
