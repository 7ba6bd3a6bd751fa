"""The keys of a result that have a meaning."""

CHECKPOINT_DIR_NAME = "checkpoint_dir_name"
DEFAULT_METRIC = "_metric"
DONE = "done"
EPISODES_THIS_ITER = "episodes_this_iter"
EPISODES_TOTAL = "episodes_total"
EPISODE_REWARD_MEAN = "episode_reward_mean"
EXPERIMENT_TAG = "experiment_tag"
HOSTNAME = "hostname"
MEAN_ACCURACY = "mean_accuracy"
MEAN_LOSS = "mean_loss"
NODE_IP = "node_ip"
PID = "pid"
SHOULD_CHECKPOINT = "should_checkpoint"
TIMESTEPS_THIS_ITER = "timesteps_this_iter"
TIMESTEPS_TOTAL = "timesteps_total"
TIME_THIS_ITER_S = "time_this_iter_s"
TIME_TOTAL_S = "time_total_s"
TRAINING_ITERATION = "training_iteration"
TRIAL_ID = "trial_id"

# Those that are added to what a trial reports.
AUTO_RESULT_KEYS = (
    CHECKPOINT_DIR_NAME,
    DONE,
    EXPERIMENT_TAG,
    HOSTNAME,
    NODE_IP,
    PID,
    TIME_THIS_ITER_S,
    TIME_TOTAL_S,
    TRAINING_ITERATION,
    TRIAL_ID,
    "config",
    "date",
    "iterations_since_restore",
    "time_since_restore",
    "timestamp",
)

DATE_FORMAT = "%Y-%m-%d_%H-%M-%S"
