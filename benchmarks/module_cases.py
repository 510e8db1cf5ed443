"""What is built once and then called: modules, parametrizations, distributions, vision models and transforms."""

import functools
import importlib
from types import ModuleType

from registry import CASES, Call, Case, Maker, floats, integers

# Each module, and its arguments from the inputs.
MODULES: dict[str, tuple[str, list[Maker]]] = {
    "nn.AdaptiveLogSoftmaxWithLoss(64, 1000, [20, 200])": ("(a, b).loss", [floats(256, 64), integers(1000, 256)]),
    "nn.MultiheadAttention(64, 4)": ("(a, a, a)[0]", [floats(50, 8, 64)]),
    "nn.utils.parametrizations.weight_norm(nn.Linear(128, 128))": ("(a)", [floats(64, 128)]),
    "nn.utils.parametrizations.spectral_norm(nn.Linear(128, 128))": ("(a)", [floats(64, 128)]),
    "nn.utils.parametrizations.orthogonal(nn.Linear(64, 64))": ("(a)", [floats(64, 64)]),
}
NETS = "resnet18 resnet34 resnet50 vgg11 vgg16 alexnet squeezenet1_1 mobilenet_v2"

# `a` is positive, and `b` is between 0 and 1.
DISTRIBUTIONS = """Binomial(9, b); Cauchy(a, a); Chi2(a); Dirichlet(a); Exponential(a); Geometric(b); Gumbel(a, a)
    HalfNormal(a); Laplace(a, a); LogNormal(a, a); LowRankMultivariateNormal(a, b.view(256, 100, 1), a)
    MixtureSameFamily(Categorical(b), Normal(a, a)); Multinomial(9, b); NegativeBinomial(a, b); Poisson(a)
    RelaxedBernoulli(a[0, 0], b); RelaxedOneHotCategorical(a[0, 0] + 1, b); StudentT(a)
    TransformedDistribution(Normal(b, b), [TanhTransform(), AffineTransform(a, a)])
    TransformedDistribution(Normal(b, b), [SoftplusTransform(), ExpTransform(), SigmoidTransform()])"""

TRANSFORMS = """GaussianBlur(5); RandAugment(); AutoAugment(); TrivialAugmentWide(); RandomPerspective(p=1)
    RandomSolarize(128, 1); FiveCrop(24); TenCrop(24); v2.Resize(24); v2.ToDtype(lib.float32, scale=True)
    v2.RandomCrop(32, 4); v2.RandomHorizontalFlip(1)"""


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.replace("\n", ";").split(";")]


def vision(lib: ModuleType, part: str) -> ModuleType:
    return importlib.import_module(f"{'torchvision' if lib.__name__ == 'torch' else 'minigrad.vision'}.{part}")


def module_step(name: str, lib: ModuleType) -> Call:
    arguments, inputs = MODULES[name]
    scope = {"module": eval(name, {"nn": lib.nn}), **dict(zip("ab", (make(lib) for make in inputs), strict=False))}
    return eval(f"lambda: module{arguments}.sum().backward()", scope)


def inference(name: str, lib: ModuleType) -> Call:
    return functools.partial(lib.no_grad()(getattr(vision(lib, "models"), name)().eval()), floats(1, 3, 96, 96)(lib))


def draw_and_score(expression: str, lib: ModuleType) -> Call:
    a = floats(256, 100, positive=True)(lib)
    distribution = eval(expression, vars(lib.distributions) | {"a": a + 0.5, "b": a.sigmoid() - 0.4})
    return lambda: distribution.log_prob(distribution.sample())


def transform_images(expression: str, lib: ModuleType) -> Call:
    """Many, since some transforms choose at random what to do."""
    scope = vars(vision(lib, "transforms")) | {"lib": lib, "v2": vision(lib, "transforms.v2")}
    transform, images = eval(expression, scope), integers(256, 32, 3, 32, 32)(lib).byte().unbind()
    return lambda: [transform(image) for image in images]


def mix_batch(name: str, lib: ModuleType) -> Call:
    mix = getattr(vision(lib, "transforms.v2"), name)(num_classes=10)
    return functools.partial(mix, floats(64, 3, 32, 32)(lib), integers(10, 64)(lib))


def sparse_adam_step(lib: ModuleType) -> Call:
    table, rows = lib.nn.Embedding(20000, 64, sparse=True), integers(20000, 512)(lib)
    optimizer = lib.optim.SparseAdam(table.parameters())

    def step() -> None:
        optimizer.zero_grad()
        table(rows).square().sum().backward()
        optimizer.step()

    return step


def muon_step(lib: ModuleType) -> Call:
    weight = floats(128, 256)(lib).requires_grad_()
    weight.grad = lib.randn_like(weight)
    return lib.optim.Muon([weight]).step


for family, prepare, names in [
    ("module", module_step, MODULES),
    ("vision inference", inference, NETS.split()),
    ("distribution", draw_and_score, listed(DISTRIBUTIONS)),
    ("transform", transform_images, listed(TRANSFORMS)),
    ("transform", mix_batch, ["MixUp", "CutMix"]),
]:
    for name in names:
        CASES[f"{family} {name.removeprefix('nn.').removeprefix('utils.')}"] = Case(functools.partial(prepare, name))
CASES["SparseAdam step, embedding"] = Case(sparse_adam_step)
CASES["Muon step, one matrix"] = Case(muon_step)
