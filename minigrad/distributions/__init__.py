"""Probability distributions that draw samples and give differentiable log-probabilities."""

import sys

from minigrad._aliases import Aliases
from minigrad._missing import missing_name
from minigrad.distributions.bernoulli import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from minigrad.distributions.bounded import ContinuousBernoulli, Kumaraswamy, VonMises
from minigrad.distributions.categorical import (
    Categorical,
    Multinomial,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from minigrad.distributions.constraint_registry import biject_to, transform_to
from minigrad.distributions.distribution import Distribution, ExponentialFamily
from minigrad.distributions.gamma import (
    Beta,
    Chi2,
    Dirichlet,
    Exponential,
    FisherSnedecor,
    Gamma,
    InverseGamma,
    StudentT,
)
from minigrad.distributions.independent import Independent
from minigrad.distributions.kl import kl_divergence, register_kl
from minigrad.distributions.mixture_same_family import MixtureSameFamily
from minigrad.distributions.multivariate_normal import LowRankMultivariateNormal, MultivariateNormal
from minigrad.distributions.normal import Cauchy, Gumbel, Laplace, Normal
from minigrad.distributions.relaxed import RelaxedBernoulli, RelaxedOneHotCategorical
from minigrad.distributions.transformed_distribution import (
    HalfCauchy,
    HalfNormal,
    LogisticNormal,
    LogNormal,
    Pareto,
    TransformedDistribution,
    Weibull,
)
from minigrad.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CumulativeDistributionTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StackTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
    identity_transform,
)
from minigrad.distributions.uniform import Uniform

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "CatTransform",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "ContinuousBernoulli",
    "CumulativeDistributionTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "ExponentialFamily",
    "FisherSnedecor",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "InverseGamma",
    "Kumaraswamy",
    "Laplace",
    "LogNormal",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "Poisson",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "VonMises",
    "Weibull",
    "biject_to",
    "identity_transform",
    "kl_divergence",
    "register_kl",
    "transform_to",
]

# PyTorch has a module for each distribution, where a family shares one here.
_FAMILIES = {
    "bernoulli": ("binomial", "geometric", "negative_binomial", "poisson"),
    "bounded": ("continuous_bernoulli", "kumaraswamy", "von_mises"),
    "categorical": ("multinomial", "one_hot_categorical"),
    "distribution": ("exp_family",),
    "gamma": ("beta", "chi2", "dirichlet", "exponential", "fishersnedecor", "inverse_gamma", "studentT"),
    "multivariate_normal": ("lowrank_multivariate_normal",),
    "normal": ("cauchy", "gumbel", "laplace"),
    "relaxed": ("relaxed_bernoulli", "relaxed_categorical"),
    "transformed_distribution": ("half_cauchy", "half_normal", "log_normal", "logistic_normal", "pareto", "weibull"),
}
_HOMES = {name: family for family, names in _FAMILIES.items() for name in names}
sys.meta_path.insert(0, Aliases({f"{__name__}.{name}": f"{__name__}.{home}" for name, home in _HOMES.items()}))

__getattr__ = missing_name(__name__, lazy=_HOMES)
