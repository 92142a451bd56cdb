"""Learners that simulate each worker failure mode, and a learner that checks its process's thread limits."""

import ctypes
import os
import signal
import time
from typing import Annotated

import numpy as np
from threadpoolctl import threadpool_info

from search_spaces import Int, SearchSpace, Stage, component
from search_spaces.parts import Learner

BEFORE_BUILTIN_LEARNERS = -1  # a component's `order`


class CallbackLearner(Learner):
    """Calls `callback` when it is fitted, and predicts the baseline."""

    def __init__(self, callback):
        self.callback = callback

    def fit(self, train, stopping):
        self.callback()
        self.baseline_predictions = train.compute_baseline()

    def predict(self, table):
        return np.repeat(self.baseline_predictions, len(table), axis=0)


def _raise_key_error():
    raise KeyError("a secret cell")


def _allocate_800_megabytes():
    array = np.ones(100_000_000)
    time.sleep(20)
    return array


def _leak_480_megabytes():
    time.leaked_array = np.ones(60_000_000)


def _sleep_holding_gil():
    ctypes.PyDLL(None).sleep(600)


def _check_thread_limits():
    if {library["num_threads"] for library in threadpool_info()} != {1}:
        raise RuntimeError(threadpool_info())


@component(Stage.MODEL, order=BEFORE_BUILTIN_LEARNERS)
def raising_learner(problem, variant: Annotated[int, Int(0, 1000)] = 0):
    return CallbackLearner(_raise_key_error)


@component(Stage.MODEL, order=BEFORE_BUILTIN_LEARNERS)
def hanging_learner(problem):
    return CallbackLearner(_sleep_holding_gil)


@component(Stage.MODEL, order=BEFORE_BUILTIN_LEARNERS)
def segfaulting_learner(problem):
    return CallbackLearner(lambda: os.kill(os.getpid(), signal.SIGSEGV))


@component(Stage.MODEL, order=BEFORE_BUILTIN_LEARNERS)
def killed_learner(problem):
    return CallbackLearner(lambda: os.kill(os.getpid(), signal.SIGKILL))


@component(Stage.MODEL, order=BEFORE_BUILTIN_LEARNERS)
def high_memory_learner(problem):
    return CallbackLearner(_allocate_800_megabytes)


@component(Stage.MODEL, order=BEFORE_BUILTIN_LEARNERS)
def leaking_learner(problem):
    return CallbackLearner(_leak_480_megabytes)


@component(Stage.MODEL, order=BEFORE_BUILTIN_LEARNERS)
def slow_learner(problem):
    return CallbackLearner(lambda: time.sleep(0.3))


@component(Stage.MODEL)
def thread_checking_learner(problem):
    return CallbackLearner(_check_thread_limits)


def make_space(*learners, includes_linear=True):
    """Return a search space whose only learners are `learners` and, by default, the built-in linear model."""
    names = [learner.name for learner in learners]
    if includes_linear:
        names.append("linear")
    return SearchSpace().plus(*learners).only(*names)
