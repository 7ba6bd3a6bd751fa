"""The pickler that Covey uses, where Ray's programs look for it."""

from pickle import load, loads

from cloudpickle import (
    CloudPickler,
    dump,
    dumps,
    register_pickle_by_value,
    unregister_pickle_by_value,
)

__all__ = [
    "CloudPickler",
    "dump",
    "dumps",
    "load",
    "loads",
    "register_pickle_by_value",
    "unregister_pickle_by_value",
]
