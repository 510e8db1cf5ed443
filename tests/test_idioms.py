"""Ways of writing that public projects use, most of them old. Each must give what PyTorch gives."""

# ruff: noqa: E501
import warnings

import numpy as np
import pytest
import torch

from minigrad.run import as_torch

PREAMBLE = """
import copy, inspect, math, numpy as np, torch, torchvision
from torch import nn, optim
from torch.autograd import Variable
from torch.nn import functional as F
x = torch.tensor([[1.0, -2.0, 3.0], [0.5, 4.0, -1.0]])
w, layer = x.clone().requires_grad_(), nn.Linear(3, 2, bias=False)
layer.weight.data.copy_(x)
"""

# The last statement of each is its result.
IDIOMS = [
    "w._grad = x; optim.SGD([w], 0.5).step(); w",
    "x.new().resize_as_(x).zero_().add_(0.5, x).addcmul_(2, x, x).addcdiv_(-torch.tensor(2.0), x, x)",
    "x.sub(np.float64(0.5), x).add(0.1 / x.norm(), x)",
    "y = Variable(x, volatile=True); y.volatile = False; y, y.volatile, isinstance(y, Variable)",
    "F.softmax(x), F.log_softmax(x[None]), nn.LogSoftmax()(x), F.tanh(x), F.sigmoid(x)",
    "nn.init.constant(x, 2), nn.init.xavier_uniform(x, gain=0), nn.init.kaiming_normal(w).shape",
    "nn.init.uniform(x, 1, 1), nn.init.normal(x, 1, 0), nn.init.orthogonal(w).shape",
    "w.sum().backward(); nn.utils.clip_grad_norm([w], 1), w.grad",
    "torch.autograd.grad([w * w], [w], grad_outputs=[x], only_inputs=True)",
    "torch.autograd.grad(layer(x).sum(), layer.parameters())",
    "from torch.autograd.function import InplaceFunction; issubclass(InplaceFunction, torch.autograd.Function)",
    "nn.KLDivLoss(size_average=False)(x, x.abs()), F.mse_loss(x, 2 * x, reduce=False)",
    "torch.linspace(0, 7, 4, dtype=torch.int64), torch.eye(*x.shape), torch.ger(x[0], x[1])",
    "torch.LongTensor(range(3)), torch.LongTensor(np.arange(3, dtype=np.int32)), torch.FloatTensor(np.ones(2))",
    "torch.FloatTensor(x), torch.FloatTensor(torch.Size([2, 1])).shape, x.type(torch.LongTensor), x.new([1, 2])",
    "x.view(-1)[1 : 1 + np.prod(x.size())].size() + (1,), np.arange(9)[torch.tensor(2) : torch.tensor(2) + 3]",
    "x[range(2), torch.tensor([2, 0])] = x.max(); x[(x > 0) * (x < 4)] -= 1; x",
    "torch.scatter(x, 1, torch.tensor([[0], [1]]), 0), x.norm(2, 1, keepdim=True), x.norm(dim=(0, 1))",
    "'%.2f %d' % (x.sum(), x.sum()), f'{x.sum():.1f}', math.exp(x[0, 0]), 0.9 ** x[0, 0], round(float(x.sum()))",
    "np.random.RandomState(0).shuffle(x.numpy()); x, np.mean([x.sum(), x.max()]), np.float64(2) * x",
    "weight = layer.weight; del layer._parameters['weight']; layer.weight = 2 * weight; layer(x)",
    "layer.weight.org = x; layer.weight.data *= 2; layer.weight.org, layer(x)",
    "issubclass(nn.LSTM, nn.RNNBase), issubclass(nn.BatchNorm2d, nn.modules.batchnorm._BatchNorm)",
    "'fused' in inspect.signature(optim.AdamW).parameters, hasattr(F, 'scaled_dot_product_attention')",
    "from torch.optim.optimizer import required; optim.Optimizer([w], {'lr': required, 'f': 1} | {'lr': 1}).defaults['f']",
    "a = optim.Optimizer([w], {'rho': 1}); optim.SGD(a.param_groups, lr=0.1).param_groups[0]['rho']",
    "y = x.bfloat16().mT; y = y / (y.norm(dim=(-2, -1), keepdim=True) + 1e-7); w.data.add_(y.mT, alpha=-0.5)",
    "torch.linalg.lstsq(x.T[None], x.T[None]).solution.round(decimals=3)",
    "torch.spmm(torch.sparse.FloatTensor(torch.tensor([[0, 1], [1, 0]]), x[0, :2], torch.Size([2, 2])), x)",
    "x.bfloat16().dtype == torch.bfloat16, torch.addmm(x[:, :1], x, x.t(), alpha=-2.0, beta=1.0)",
    "torch.Tensor().set_(x.untyped_storage(), 1, (2,), (2,)), x.storage().size(), x[1].storage_offset()",
    "torch.cuda.manual_seed_all(0); torch.backends.cudnn.enabled = True; torch.cuda.get_rng_state_all()",
    "nn.parallel.data_parallel is not None, nn.DataParallel(layer)(x), torch.compile(layer)(x)",
    "isinstance(x.dtype, torch.dtype), isinstance(x.layout, torch.layout), isinstance(torch.channels_last, torch.memory_format)",
    "torch.backends.mps.is_available(), torch.xpu.is_available()",
    "torch.get_num_interop_threads() > 0, torch.set_flush_denormal(False) in (True, False), torch.typename(x)",
    "torch.is_storage(x), torch.is_nonzero(x[0, 0]), torch.is_same_size(x, w), torch.numel(x)",
    "w.grad_fn, (w * 2).grad_fn.next_functions[0][0].variable is w, w._is_view(), w.t()._is_view()",
    "copy.deepcopy(optim.Adam([w])).param_groups[0]['lr'], optim.lr_scheduler._LRScheduler.__name__.strip('_')",
    "from torch.nn.modules.conv import _ConvNd; from torch.nn.modules.loss import _Loss, _WeightedLoss; 1",
    "from torch.utils._pytree import tree_map, tree_flatten, tree_unflatten as u; tree_map(abs, [x]), u(*tree_flatten({1: x}))[1]",
    "from torch.nn.common_types import _size_2_t; from torch.nn import _reduction; _reduction.get_enum('sum')",
    "torch.nn.grad.conv2d_input((1, 1, 2, 3), x[None, None, :1, :1], x[None, None])",
    "torch._VF.dropout(x, 0.5, False), torch._C._nn.gelu(x), torch._weight_norm(x, x[:, :1], 0)",
    "torch.layer_norm(x, (3,)), torch.conv_transpose2d(x[None], x[None, None]), torch.max_pool2d(x[None], 2)",
    "torch.dropout(x, 0.5, False), torch.pairwise_distance(x, 2 * x), torch.pdist(x), torch.selu(x), torch.threshold(x, 0, 1)",
    "torch.range(1, 2, 0.5), torch.range(3, 0, -2), torch.scalar_tensor(1), torch.rsub(x, 1, 2), torch.chain_matmul(x, x.T)",
    "tuple(torch.triangular_solve(x, x[:, :2], transpose=True)), torch.embedding(x, torch.tensor([1]))",
    "torch.batch_norm(x, x[0], x[1], None, None, True, 0.1, 1.0, False), torch.constant_pad_nd(x, (1, 0), 2)",
    "torch.nn.grad.conv1d_weight(x[None], (1, 2, 2), x[None, :1, :2]), torch.norm_except_dim(x, 2, 1)",
    "[torch.jit.isinstance(v, list[torch.Tensor]) for v in ([x], [1], x)], torch.jit.isinstance((1, x), tuple[int, int])",
    "state = torch.get_rng_state(); torch.random.fork_rng([])(torch.rand)(1); torch.equal(state, torch.get_rng_state())",
    "from PIL import Image; import io; Image.fromarray(np.uint8(x.abs())).save(f := io.BytesIO(), 'PNG'); "
    "[torchvision.io.decode_image(torch.tensor([*f.getvalue()]).byte(), m) for m in ('UNCHANGED', torchvision.io.ImageReadMode.RGB)]",
    "torchvision.ops.misc.FrozenBatchNorm2d(2, eps=3.0)(x[None, :, None])",
    "N = type('N', (nn.Module,), {'forward': torch.no_grad()(lambda s, x: [s.__getattr__(f'fc{i}')(x) for i in [0]])}); "
    "n = N(); n.__setattr__('fc0', layer); n(x), hasattr(n, 'fc1'), copy.deepcopy(n)(x)",
    "c = nn.ConvTranspose2d(1, 1, 3, 2); [list(c._output_padding(x[None], s, c.stride, c.padding, c.kernel_size, 2)) for s in (None, [6, 7])]",
    "((4,) + x.shape).numel(), (x.shape * 2).numel(), (2 * x.shape).numel(), np.isnan(x), np.sum(np.isfinite(x).numpy())",
    "w.resize(3, 2), w.resize_as(x.t()), x.abs().igamma(x * x), x.abs().igammac(x * x), x.flatten().stft(4, return_complex=True).abs()",
    "torch.instance_norm(x[None], x[:, 0], x[:, 1], None, None, True, 0.1, 1e-5, False), torch._shape_as_tensor(x)",
    "[torch.grid_sampler(x[None, None].double(), x.view(1, 1, 3, 2).double() / 3.1, i, i, False) for i in range(3)]",
    "torch._softmax(x, 1, False), torch._log_softmax(x, 0, False), torch._standard_gamma(w.exp()).requires_grad, torch._sample_dirichlet(x.exp()).sum(1)",
    "F._in_projection_packed(x, x + 1, x * 2, torch.arange(27.0).view(9, 3), torch.arange(9.0)), F.has_torch_function((x,))",
    "from torch.utils.data._utils.collate import np_str_obj_array_pattern as p; [bool(p.search(np.array(a).dtype.str)) for a in ('a', 1)]",
    "s = torch.quasirandom.SobolEngine(5); s.draw(3), s.fast_forward(5).draw_base2(3, dtype=torch.double), s.num_generated, s.reset().draw()",
    "a, b, c = (torch.quasirandom.SobolEngine(2, True, s).draw(8) for s in (1, 1, None)); a.equal(b), a.equal(c), (c * 8).long().sort(0)[0]",
    "from torchvision.models._utils import IntermediateLayerGetter as G; g = G(nn.Sequential(layer, nn.ReLU(), nn.Tanh()), {'1': 'a', '0': 'b'}); list(g(x).items()), list(g)",
    "[torchvision.ops.sigmoid_focal_loss(w, x.sigmoid(), *a) for a in [(), (-1, 1.5, 'mean'), (0.5, 0, 'sum')]]",
    *(
        f"class Wrapper({base}):\n"
        f"    def __init__(self, module): super().__init__({arguments}); self.module = module\n"
        "    def __getattr__(self, name):\n"
        "        try: return super().__getattr__(name)\n"
        "        except AttributeError: return getattr(super().__getattr__('module'), name)\n"
        "m = copy.deepcopy(Wrapper(layer)); m.weight, m.in_features, list(m.state_dict()), hasattr(m, 'other')"
        for base, arguments in [("nn.Module, object", ""), ("nn.DataParallel", "module")]
    ),
    "o, log = optim.SGD([w], 0.5), []; o.register_state_dict_pre_hook(lambda o: log.append(1)); "
    "o.register_state_dict_pre_hook(lambda o: log.append(2), prepend=True); o.register_state_dict_pre_hook(lambda o: 1 / 0).remove(); "
    "o.register_state_dict_post_hook(lambda o, s: s | {'k': 3}); o.register_load_state_dict_pre_hook(lambda o, s: log.append(s.pop('k'))); "
    "o.register_load_state_dict_post_hook(lambda o: log.append(4)); o.load_state_dict(s := o.state_dict()); log, list(s)",
    # A subclass's private names must not meet the library's.
    "m = nn.ConvTranspose2d(1, 1, 1); m._forget, m._register, m._rank, m._add_hook = layer, 0, 8, 0; m.other = layer; "
    "m.register_forward_hook(lambda *a: None); list(m.state_dict()), list(m(x[None], [2, 3]).shape)",
    "o = optim.SGD([w], 0.5, 0.9); o._step = o._update = o._initialize = o._parameters = 0; s = optim.lr_scheduler.StepLR(o, 1); "
    "s._factor = s._rates = 2; w.grad = x; o.step(); s.step(); o.step(); w, list(o.state_dict()['state'])",
    "from torch.nn.utils import prune; [h._tensor_name for h in prune.identity(layer, 'weight')._forward_pre_hooks.values()]",
    "torch.ByteTensor(torch.ByteStorage.from_buffer(b'abcd')).view(2, 2), torch.is_anomaly_enabled()",
    "torchvision.transforms.LinearTransformation(x.t() @ x, x[0])(x.view(2, 3, 1, 1))",
    "h, W = x.flip(1), torch.arange(36.0).view(12, 3).sin(); torch._VF.lstm_cell(x, (h, x), W, W * W, W[:, 0], W[:, 1]), "
    "torch.gru_cell(x, h, W[:9], W[3:], None, W[3:, 0]), torch.rnn_tanh_cell(x, h, W[:3], W[9:]), torch.rnn_relu_cell(x, h, W[:3], W[9:])",
    *(
        "o, u = torchvision.ops, torchvision.utils; s = torch.tensor([0.5, 0.9, 0.1, 0.7]); "
        "b = torch.tensor([[0, 0, 8, 9], [1, 0, 8, 8], [12, 3, 13, 30], [2, 2, 9, 9.0]]); "
        "image = (torch.arange(1200).view(3, 20, 20) % 251).byte(); m = image % 7 > 4; " + use
        for use in [
            "o.box_area(b), o.box_iou(b, b[:2]), o.box_iou(b.short(), b.short()), o.generalized_box_iou(b, b[1:])",
            "[o.box_convert(c, f, g) for c in (b, b.long()) for f, g in [('xyxy', 'xywh'), ('xywh', 'cxcywh'), ('cxcywh', 'xyxy')]]",
            "o.clip_boxes_to_image(b - 1, (9, 7)), o.remove_small_boxes(b, 7), o.masks_to_boxes(image[:, :6] == 45)",
            "[o.nms(b, s, t) for t in (0.1, 0.6, 0.9)], o.nms(b[:0], s[:0], 0.5), o.batched_nms(b, s, torch.tensor([0, 1, 0, 1]), 0.3)",
            "l = o.generalized_box_iou_loss(b.requires_grad_(), b.detach().flip(0) + 0.5); l, torch.autograd.grad(l.sum(), b), o.generalized_box_iou_loss(b[:0], b[:0], 'mean')",
            "u.draw_segmentation_masks(image, m), u.draw_segmentation_masks(image / 256, m[0], 0.5, 'red')",
            "u.draw_bounding_boxes(image, b, list('abcd')), u.draw_bounding_boxes(image[:1] / 256, b, colors='red', fill=True, width=2)",
        ]
    ),
]


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "detach"):
        return str(value.dtype).partition(".")[2], np.round(value.tolist(), 4).tolist()
    return value.tolist() if isinstance(value, np.ndarray) else value


def result_of(idiom):
    statements, _, last = idiom.rpartition("; ")
    with warnings.catch_warnings(action="ignore"):
        exec(PREAMBLE + statements, names := {})
        return names["torch"], plain(eval(last, names))


@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_idiom_gives_pytorchs_result(idiom):
    reference, expected = result_of(idiom)
    with as_torch():
        library, result = result_of(idiom)
    assert reference is torch is not library and result == expected
