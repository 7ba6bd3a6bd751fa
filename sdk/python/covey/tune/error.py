"""The error of an experiment, or of a trial that failed without raising."""


class TuneError(Exception):
    pass
