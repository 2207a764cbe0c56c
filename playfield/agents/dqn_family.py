"""The named agents that are settings of DQN. Their presets add the network and the replay."""

from playfield.agents.dqn import DQN, AtomCount, Distribution
from playfield.agents.off_policy import NStep
from playfield.settings import Fraction, Whole


class C51(DQN):
    """C51 (Bellemare et al., 2017): DQN that learns the chance of each of 51 returns."""

    distribution: Distribution = "categorical"


class QRDQN(DQN):
    """QR-DQN (Dabney et al., 2018a): DQN that learns quantiles of the return."""

    distribution: Distribution = "quantile"
    atoms: AtomCount = 16


class IQN(DQN):
    """IQN (Dabney et al., 2018b): DQN that learns the return's whole quantile function."""

    distribution: Distribution = "implicit"
    atoms: AtomCount = 8


class Rainbow(C51):
    """Rainbow (Hessel et al., 2018): C51 with noisy weights and prioritised replay."""

    noisy: bool = True
    epsilon_start: Fraction = 0.0
    epsilon_end: Fraction = 0.0


class R2D2(DQN):
    """R2D2 (Kapturowski et al., 2019): recurrent DQN on prioritised sequences."""

    n_step: NStep = 5
    burn_in: Whole = 4
    rescale_values: bool = True
