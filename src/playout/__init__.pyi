# The public names. `__init__.py` reads this file, and needs one name on each line.
from playout.api.explain import explain as explain
from playout.api.logs import read_log as read_log
from playout.api.logs import record as record
from playout.api.planners import MCTS as MCTS
from playout.api.planners import Rollout as Rollout
from playout.api.report import report as report
from playout.api.result import Result as Result
from playout.api.result import load as load
from playout.api.sweeps import Sweep as Sweep
from playout.api.verbs import compare as compare
from playout.api.verbs import evaluate as evaluate
from playout.api.verbs import learn as learn
from playout.api.verbs import solve as solve
from playout.api.verbs import tune as tune
from playout.core.errors import InputError as InputError
from playout.core.errors import Interrupted as Interrupted
from playout.core.errors import PlayoutWarning as PlayoutWarning
from playout.demos.catalogue import demo as demo
from playout.envs.matrices import from_arrays as from_arrays
from playout.logs.log import Episode as Episode
from playout.logs.log import Log as Log
from playout.policies.base import Policy as Policy
from playout.policies.functions import batched as batched
from playout.results.distribution import Distribution as Distribution
from playout.results.values import Estimate as Estimate
from playout.results.values import Values as Values
from playout.simulators.game import Game as Game
from playout.simulators.model import Model as Model
from playout.simulators.simulator import Simulator as Simulator

__version__: str
