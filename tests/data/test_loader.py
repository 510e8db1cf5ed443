"""DataLoader, its samplers and its workers."""

import collections
import multiprocessing
import os
import random
import time

import numpy as np
import pytest
import torch
import torchvision
from dataset_files import write_cifar100, write_mnist

import minigrad
from minigrad.utils import data
from minigrad.utils.data import DataLoader, Dataset, Subset, TensorDataset
from minigrad.vision import transforms as T
from minigrad.vision.datasets import CIFAR100, MNIST

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture(autouse=True)
def forking():
    """Most datasets here are lambdas, which only `fork` hands to a worker. It is not the default from Python 3.14."""
    default = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(default, force=True)


def plain(value):
    """Batches of either library in a form that `==` compares, with their containers and dtypes."""
    if isinstance(value, minigrad.Tensor | torch.Tensor):
        return str(value.dtype).split(".")[1], value.tolist()
    if isinstance(value, dict):
        return type(value), {key: plain(entry) for key, entry in value.items()}
    return (type(value), [plain(entry) for entry in value]) if isinstance(value, list | tuple) else value


def epochs(dataset, count=1, **options):
    minigrad.manual_seed(0)
    loader = DataLoader(dataset, **options)
    return [plain(batch) for _ in range(count) for batch in loader]


class Computed(Dataset):
    def __init__(self, function, length=10):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


OPTIONS = [
    {},
    {"batch_size": 4},
    {"batch_size": 4, "drop_last": True},
    {"batch_size": None},
    {"batch_size": 2, "sampler": [3, -1, 3]},
    {"batch_sampler": [[1, 2], [0], np.array([5, 4, 3])]},
    {"batch_sampler": [[[0, 1], [2, 3]]]},
    {"batch_size": None, "sampler": [[0, 1], slice(2, 5)]},
    {"batch_size": 3, "collate_fn": lambda samples: samples},
]


@pytest.mark.parametrize("options", OPTIONS)
def test_tensor_dataset_matches_pytorch(options):
    arrays = np.arange(60, dtype=np.float32).reshape(10, 2, 3), np.arange(10)
    ours = DataLoader(TensorDataset(*map(minigrad.tensor, arrays)), **options)
    theirs = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*map(torch.tensor, arrays)), **options)
    assert len(ours) == len(theirs)
    assert plain(list(ours)) == plain(list(theirs))


@pytest.mark.parametrize("batch_size", [4, None])
def test_collation_matches_pytorch(batch_size):
    def sample(i):
        numbers = collections.OrderedDict(int=i, float=i / 3, bool=i > 2, single=np.float32(i), byte=np.uint8(i))
        return numbers, f"name {i}", Pair(np.full((2, 2), i)[::-1].copy(), [i, torch.full((2,), i / 2)])

    theirs = torch.utils.data.DataLoader(Computed(sample), batch_size)
    assert epochs(Computed(sample), batch_size=batch_size) == [plain(batch) for batch in theirs]


@pytest.mark.parametrize(
    ("samples", "error", "message"),
    [
        ([np.zeros(2), np.zeros(3)], RuntimeError, r"\[2\] at entry 0 and \[3\] at entry 1"),
        ([[1], [1, 2]], RuntimeError, "equal size"),
        ([None, None], TypeError, "NoneType"),
    ],
)
def test_collation_errors(samples, error, message):
    with pytest.raises(error, match=message):
        data.default_collate(samples)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 2.0},
        {"num_workers": -1},
        {"shuffle": True, "sampler": [0]},
        {"batch_size": 2, "batch_sampler": [[0]]},
        {"prefetch_factor": 2},
        {"persistent_workers": True},
    ],
)
def test_impossible_options(options):
    for loader in (DataLoader, torch.utils.data.DataLoader):
        with pytest.raises(ValueError, match=next(iter(options))):
            loader([1, 2], **options)


def test_shuffling_is_uniform_fresh_and_seeded():
    minigrad.manual_seed(0)
    loader = DataLoader(minigrad.arange(3), batch_size=3, shuffle=True)
    counts = collections.Counter(tuple(batch.tolist()) for _ in range(1200) for batch in loader)
    assert len(counts) == 6 and all(150 < count < 250 for count in counts.values())

    def order(seed):
        return list(map(int, DataLoader(range(20), shuffle=True, generator=minigrad.Generator().manual_seed(seed))))

    state = minigrad.get_rng_state()
    assert order(1) == order(1) != order(2)
    assert minigrad.equal(minigrad.get_rng_state(), state)


def test_samplers():
    minigrad.manual_seed(0)
    assert sorted(data.SubsetRandomSampler([7, 3, 9])) == [3, 7, 9]
    assert sorted(collections.Counter(data.RandomSampler(range(4), num_samples=9)).values()) == [2, 2, 2, 3]
    np.testing.assert_allclose(np.bincount(list(data.RandomSampler(range(4), True, 4000))), 1000, atol=100)
    np.testing.assert_allclose(
        np.bincount(list(data.WeightedRandomSampler([1, 0, 3], 4000))), [1000, 0, 3000], atol=100
    )
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


@pytest.mark.parametrize("lengths", [[7, 4], [0.5, 0.25, 0.25], [0.8, 0.2]])
def test_random_split(lengths):
    parts = data.random_split(range(11), lengths)
    assert list(map(len, parts)) == list(map(len, torch.utils.data.random_split(range(11), lengths)))
    assert sorted(parts[0] + data.ConcatDataset(parts[1:])) == list(range(11))
    with pytest.raises(ValueError, match="length, 11"):
        data.random_split(range(11), [*lengths, 1])


@pytest.mark.parametrize("num_workers", [0, 2])
def test_iterable_datasets(num_workers):
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(range(3))

    assert [x.tolist() for x in DataLoader(Stream() + Stream(), 4, num_workers=num_workers)] == [[0, 1, 2, 0], [1, 2]]


def test_gradients_flow_through_a_batch():
    x = minigrad.ones(4, requires_grad=True)
    next(iter(DataLoader(TensorDataset(x), 3, sampler=[1, 1, 2])))[0].sum().backward()
    assert x.grad.tolist() == [0, 2, 1, 0]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_cifar100(folder)
    write_mnist(folder / "MNIST" / "raw")
    return folder


CHAINS = [
    [T.ToTensor()],
    [T.RandomHorizontalFlip(1), T.CenterCrop((21, 35)), T.ToTensor(), T.Normalize((0.4,), (0.3,))],
    [T.CenterCrop(9), T.Pad((1, 2, 3, 4)), T.RandomVerticalFlip(1), T.Compose([T.ToTensor(), T.Normalize(0.5, 2)])],
    [T.Pad(3, fill=7), T.Pad(2, padding_mode="reflect"), T.ToTensor(), T.Lambda(minigrad.flatten)],
    [T.Resize(16), T.RandomCrop(20, 2, padding_mode="edge"), T.Grayscale(), T.RandomRotation((30, 30)), T.ToTensor()],
    [T.RandomHorizontalFlip(1), np.array],
    [T.CenterCrop(8), T.RandomCrop(8, pad_if_needed=True), T.PILToTensor()],
]


@pytest.mark.parametrize("kind", [CIFAR100, MNIST])
@pytest.mark.parametrize("target_transform", [None, float])
@pytest.mark.parametrize("chain", CHAINS)
def test_whole_batches_equal_single_samples(root, kind, chain, target_transform, monkeypatch):
    dataset = Subset(Subset(kind(root, True, T.Compose(chain), target_transform), range(1, 12)), [5, 0, 3, 3, -1])
    expected = epochs([dataset[i] for i in range(5)], batch_size=3)
    if target_transform is None and np.array not in chain:
        monkeypatch.setattr(kind, "_transformed", None)  # which single samples need
    assert epochs(dataset, batch_size=3) == expected


@pytest.mark.parametrize("whole_batches", [False, True])
@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_each_crop_and_flip_is_equally_likely(root, whole_batches, mode):
    chain = [T.RandomCrop(32, (1, 0, 0, 2), padding_mode=mode), T.RandomHorizontalFlip(), T.ToTensor()]
    dataset = CIFAR100(root, transform=T.Compose(chain))
    padded = T.ToTensor()(T.Pad((1, 0, 0, 2), padding_mode=mode)(CIFAR100(root)[0][0])).numpy()
    windows = [padded[:, y : y + 32, x : x + 32][..., ::s].tobytes() for y in range(3) for x in (0, 1) for s in (1, -1)]
    minigrad.manual_seed(0)
    loader = DataLoader(dataset if whole_batches else Computed(dataset.__getitem__), 100, sampler=[0] * 1200)
    counts = collections.Counter(image.tobytes() for images, _ in loader for image in images.numpy())
    assert set(counts) == set(windows) and all(60 < count < 140 for count in counts.values())


def test_subclasses_are_never_bypassed(root):
    def marked(base):
        return type("Marked", (base,), {"__getitem__": lambda self, index: -index})

    tensors = TensorDataset(minigrad.zeros(3))
    for dataset in (marked(CIFAR100)(root), marked(TensorDataset)(*tensors.tensors), marked(Subset)(tensors, range(3))):
        for each in (dataset, Subset(dataset, range(3))):
            assert next(iter(DataLoader(each, 3))).tolist() == [0, -1, -2]

    class Blank(T.Normalize):
        def forward(self, tensor):
            return tensor * 0

    assert not next(iter(DataLoader(MNIST(root, transform=T.Compose([T.ToTensor(), Blank(0, 1)])), 3)))[0].any()


@pytest.mark.parametrize("keep", [np.s_[::-2], [4, 2]])
def test_replaced_data_is_followed(root, keep):
    dataset = CIFAR100(root, transform=T.ToTensor())
    dataset.data, dataset.targets = dataset.data[keep], np.array(dataset.targets)[keep]
    dataset.images = dataset.labels = dataset.class_to_idx = None  # a script's own attributes
    assert epochs(dataset, batch_size=4) == epochs(list(dataset), batch_size=4)


@pytest.mark.parametrize(
    "draw", [lambda: minigrad.rand(()), lambda: np.random.rand(), lambda: random.random(), lambda: torch.rand(())]
)
def test_workers_draw_fresh_numbers_that_a_seed_repeats(draw):
    def run(**options):
        minigrad.manual_seed(0), np.random.seed(0), random.seed(0), torch.manual_seed(0)
        loader = DataLoader(Computed(lambda i: (os.getpid(), float(draw()))), 2, True, **options)
        batches = [batch for _ in range(2) for batch in loader]
        assert (batches[0][0][0] != os.getpid()) == bool(options)
        return [value for _, values in batches for value in values.tolist()]

    for options in {}, {"num_workers": 3}, {"num_workers": 2, "persistent_workers": True, "prefetch_factor": 1}:
        assert run(**options) == run(**options) and len(set(run(**options))) == 20


class Shards(data.IterableDataset):
    """Gives `header` before it asks which worker it is in."""

    def __init__(self, count, header=()):
        self.count, self.header = count, header

    def __iter__(self):
        yield from self.header
        info = data.get_worker_info()
        yield from range(info.id, self.count, info.num_workers)


@pytest.mark.parametrize("options", [{}, {"batch_size": 2}, {"batch_size": 2, "drop_last": True}])
@pytest.mark.parametrize("count", [1, 11])
def test_a_stream_that_shares_itself_out_arrives_as_in_pytorch(count, options):
    class Theirs(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(torch.utils.data.get_worker_info().id, count, 2))

    expected = [plain(batch) for batch in torch.utils.data.DataLoader(Theirs(), num_workers=2, **options)]
    assert epochs(Shards(count), 2, num_workers=2, persistent_workers=True, **options) == expected * 2


def test_what_a_stream_gives_before_it_asks_for_its_worker_arrives_once():
    assert sorted(map(int, DataLoader(Shards(5, [-3, -2, -1]), num_workers=2))) == list(range(-3, 5))


@pytest.mark.parametrize("num_workers", [0, 2])
def test_an_epoch_goes_on_after_an_error(num_workers):
    batches = iter(DataLoader(Computed(lambda i: 12 // (i - 1), 4), num_workers=num_workers))
    assert len(batches) == 4 and next(batches) == -12
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert list(map(int, batches)) == [12, 6]


def test_persistent_workers_start_afresh_after_an_abandoned_epoch():
    loader = DataLoader(range(9), num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert list(map(int, loader)) == list(range(9))


def test_a_sampler_draws_only_what_is_asked_for():
    assert next(iter(data.RandomSampler(range(3), num_samples=10**15))) < 3
    assert next(iter(data.WeightedRandomSampler([0, 1], 10**15))) == 1


def test_torchvisions_own_datasets_and_transforms(root):
    chain = [torchvision.transforms.RandomCrop(20), torchvision.transforms.ToTensor()]
    dataset = torchvision.datasets.MNIST(root, transform=torchvision.transforms.Compose(chain))
    runs = []
    for _ in range(2):
        minigrad.manual_seed(0)
        runs.append(list(DataLoader(dataset, 5, num_workers=2)))
    assert isinstance(runs[0][0][0], minigrad.Tensor) and runs[0][0][0].shape == (5, 1, 20, 20)
    assert plain(runs[0]) == plain(runs[1])


def test_workers_are_set_up_in_their_own_processes_and_end():
    def set_up(number):
        data.get_worker_info().dataset.function = lambda _: (number, os.getpid(), np.random.rand())

    before = set(multiprocessing.active_children())
    numbers, processes, draws = zip(
        *DataLoader(Computed(None, 4), None, num_workers=2, worker_init_fn=set_up), strict=True
    )
    assert numbers == (0, 1, 0, 1) and len({os.getpid(), *processes}) == 3 and len(set(draws)) == 4
    next(iter(DataLoader(range(100), num_workers=2)))  # abandoned
    assert set(multiprocessing.active_children()) <= before and data.get_worker_info() is None


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_that_are_not_forked(method):
    samples = [minigrad.tensor(i) for i in range(300)]  # more than the open files that a fork server can pass on
    multiprocessing.set_start_method(method, force=True)
    assert epochs(samples, batch_size=200, num_workers=1) == epochs(samples, batch_size=200)
    assert not samples[0].is_shared()


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("size", [1, 6, 10])
def test_distributed_sampler(size, drop_last):
    def shares(kind, shuffle):
        return [list(kind(range(size), 3, rank, shuffle, drop_last=drop_last)) for rank in range(3)]

    assert shares(data.DistributedSampler, False) == shares(torch.utils.data.DistributedSampler, False)
    seen = {index for share in shares(data.DistributedSampler, True) for index in share}
    assert len(seen) == (size - size % 3 if drop_last else size)


def test_stack_dataset():
    assert data.StackDataset(range(3), "abc")[1] == (1, "b")
    assert epochs(data.StackDataset(x=range(2)), batch_size=2) == [(dict, {"x": ("int64", [0, 1])})]
    with pytest.raises(ValueError, match=r"\[3, 2\]"):
        data.StackDataset(range(3), "ab")


@pytest.mark.parametrize(
    ("function", "timeout", "error", "message"),
    [
        (lambda i: 1 / (i - 3), 0, ZeroDivisionError, "worker 1"),
        (lambda i: os._exit(3), 0, RuntimeError, "exited unexpectedly with code 3"),
        (lambda i: time.sleep(60), 0.05, RuntimeError, "timed out"),
    ],
)
def test_a_failing_worker_is_reported(function, timeout, error, message):
    with pytest.raises(error, match=message):
        list(DataLoader(Computed(function), num_workers=2, timeout=timeout))
