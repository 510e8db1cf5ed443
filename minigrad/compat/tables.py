"""PyTorch's modules and names that scripts reach in passing, and what each is in minigrad.

Nothing here may change a result silently: a name does what PyTorch's does, or only concerns speed, or raises when used.
"""

from __future__ import annotations

import contextlib
import re
import typing
from types import SimpleNamespace
from typing import Any


class At(str):
    """Where the thing is, as "module:attribute". It is imported when it is first asked for."""


class Lacks(str):
    """Why there is only a stand-in."""


def _all(names: str, value: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), value)


def _below(package: str, names: str, value: Any) -> dict[str, Any]:
    return {f"{package}.{name}": value for name in names.split()}


def _from(module: str, names: str) -> dict[str, At]:
    return {name: At(f"{module}:{name}") for name in names.split()}


def _answering(value: object) -> Any:
    return lambda *args, **kwargs: value


class _unchanged_block(contextlib.ContextDecorator):
    """A block, or a decorated function, that only tells PyTorch how to time or speed up what is in it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass


_NO, _ZERO, _IGNORED = _answering(False), _answering(0), _answering(None)
_UNCOMPILED = At("minigrad.compat.jit:unchanged")  # a decorator, with or without options, that returns what it is given

_ONE_PROCESS = Lacks("it has no distributed training; run the script as one process")
_EAGER = Lacks(
    "it runs code as it is, and never traces or exports it; save a state_dict() and export that with PyTorch"
)
_NO_QUANTIZATION = Lacks("it has no quantization")
_NO_PROFILER = Lacks("its own profiler is minigrad.study.profile")
_INTERNAL = Lacks("that is one of PyTorch's internals")
_NO_DEVICE = Lacks("it computes on the CPU and on one CUDA device")
_NO_DTYPE = Lacks("no tensor of its has this dtype")
_NO_LAYER = Lacks("it does not have this layer")
_NO_MODEL = Lacks("its vision models are those for classification")
_IN_TIMM = Lacks("it has a few classic classifiers; timm, which runs on minigrad, has the others")
_NO_FAMILY = Lacks("it does not have this family of distributions")
_NO_READER = Lacks("it does not read this dataset; load it with PyTorch's reader, or as an image folder")

# Every module and name below these resolves, to a stand-in unless NAMES has it.
OUT_OF_SCOPE: dict[str, str] = {
    **_all("torch.distributed torch.nn.parallel.distributed torch.cuda.comm torch.cuda.nccl", _ONE_PROCESS),
    **_all("torch.onnx torch.fx torch.export torch._export torch.package torch.utils.mobile_optimizer", _EAGER),
    **_all("torch._dynamo torch._inductor torch.compiler torchvision.models.feature_extraction", _EAGER),
    **_all("torch.quantization torch.ao torch.nn.quantized torch.nn.intrinsic torch.nn.qat", _NO_QUANTIZATION),
    **_all("torch.nn.quantizable torchvision.models.quantization", _NO_QUANTIZATION),
    **_all("torch.profiler torch.autograd.profiler torch.cuda.profiler torch.utils.flop_counter", _NO_PROFILER),
    "torch.utils.benchmark": _NO_PROFILER,
    **_all("torch.library torch.utils.cpp_extension torch.utils._python_dispatch torch._subclasses", _INTERNAL),
    **_all("torch.nested torch.masked torch.futures torch.nn.attention.flex_attention", _INTERNAL),
    **_below("torch", "_decomp _guards _higher_order_ops _logging _ops _prims _prims_common _refs", _INTERNAL),
    **_all("torch.mps torch.xpu torch.mtia", _NO_DEVICE),
    **_all("torchvision.models.detection torchvision.models.segmentation torchvision.models.video", _NO_MODEL),
    "torchvision.models.optical_flow": _NO_MODEL,
    **_below("torchvision.models", "convnext googlenet maxvit mnasnet", _IN_TIMM),
    **_below("torchvision.models", "regnet shufflenetv2 swin_transformer", _IN_TIMM),
    **_below("torchvision.datasets", "caltech cityscapes coco dtd eurosat fer2013 flickr flowers102", _NO_READER),
    **_below("torchvision.datasets", "food101 gtsrb imagenet inaturalist kitti lfw lsun places365", _NO_READER),
    **_below("torchvision.datasets", "oxford_iiit_pet stanford_cars sun397 ucf101 voc", _NO_READER),
    **_below("torchvision", "io tv_tensors", Lacks("it reads images with io.read_image, as plain tensors")),
    **_below("torch.nn.parallel", "comm parallel_apply replicate scatter_gather _functions", _ONE_PROCESS),
    **_all("torch.optim._functional torch.utils.data._utils.fetch torch.utils.data._utils.pin_memory", _INTERNAL),
    **_below("torch.cuda", "graphs", _NO_DEVICE),
    **_below("torch.utils", "collect_env mkldnn module_tracker weak", _INTERNAL),
    **_all("torch.multiprocessing.reductions torch.backends.quantized torch.nn.attention.bias", _INTERNAL),
    **_below("torch.distributions", "lkj_cholesky wishart generalized_pareto", _NO_FAMILY),
}

# Modules that PyTorch has and minigrad does not, and where minigrad keeps their names.
KEPT_IN: dict[str, str] = {
    **{
        f"torch.optim.{name}": "minigrad.optim"
        for name in "adadelta adagrad adam adamax adamw asgd lbfgs nadam radam rmsprop rprop sgd sparse_adam".split()  # noqa: SIM905
    },
    **_all("torch.utils.data.distributed torch.utils.data._utils", "minigrad.utils.data"),
    **_all("torch.utils.data._utils.collate torch.utils.data._utils.worker", "minigrad.utils.data"),
    **_all("torch.utils.data.dataloader torch.utils.data.dataset torch.utils.data.sampler", "minigrad.utils.data"),
    **_all("torch.autograd.variable torch.autograd.function torch.autograd.grad_mode", "minigrad.autograd"),
    **_all("torch.amp.autocast_mode torch.amp.grad_scaler", "minigrad.amp"),
    **_all("torch.cuda.amp.autocast_mode torch.cuda.amp.grad_scaler", "minigrad.cuda.amp"),
    **_all("torch.cuda.memory torch.cuda.random", "minigrad.cuda"),
    **_all("torch.functional torch._tensor torch.storage", "minigrad"),
    "torch.nn.parallel.data_parallel": "minigrad.nn.parallel",
    "torch.utils.model_zoo": "minigrad.hub",
    "torch._functorch": "minigrad.func",
    **_all("torch._VF torch._C torch._C._VariableFunctions", "minigrad"),
    "torch.multiprocessing.spawn": "minigrad.multiprocessing",
    **_below("torch.multiprocessing", "pool", "multiprocessing.pool"),
    **_below("torch.multiprocessing", "queue", "multiprocessing.queues"),
    **_below("torchvision.ops", "focal_loss giou_loss", "minigrad.vision.ops"),
    "torch._C._nn": "minigrad.nn.functional",
}

# Scripts read the `__all__` of these to offer each layer by name.
LISTED_LAYERS = ("torch.nn.modules.activation", "torch.nn.modules.loss", "torch.nn.modules.pooling")

_COMPILED, _DEVICES, _TREES = "minigrad.compat.compiled", "minigrad.compat.devices", "minigrad.compat.trees"
_REBUILDERS = "minigrad.serialization.tensors"  # what PyTorch's plain pickles call
_HELPERS, _FUNCTIONS, _F = "minigrad.compat.helpers", "minigrad.compat.functions", "minigrad.nn.functional"
_LOSSES = "minigrad.compat.losses"
_COMPILER = {
    **_all("is_compiling is_dynamo_compiling is_exporting", _NO),
    **_all("disable allow_in_graph assume_constant_result", _UNCOMPILED),
    **_all("reset graph_break mark_dynamic mark_static cudagraph_mark_step_begin set_stance", _IGNORED),
}
_UNUSED_DEVICE = {**_all("is_available", _NO), "device_count": _ZERO, **_all("manual_seed manual_seed_all", _IGNORED)}
_DATASET_HELPERS = {
    **_from("minigrad.vision.datasets.utils", "check_integrity download_and_extract_archive extract_archive"),
    **_from("minigrad.vision.datasets", "VisionDataset"),
}
_PROFILER = _all("record_function emit_nvtx", _unchanged_block)

NAMES: dict[str, dict[str, Any]] = {
    "torch": {
        "_assert_async": At("minigrad:_assert"),
        "Storage": At("minigrad:TypedStorage"),
        **_all("ScriptModule", At("minigrad.compat.compiled:ScriptModule")),
        **_all("Graph Node Value Block ScriptFunction ScriptMethod ScriptObject TensorType", _EAGER),
        **_all("Future DispatchKey DispatchKeySet jagged", _INTERNAL),
        **_all("qint8 quint8 qint32 quantize_per_tensor quantize_per_channel", _NO_QUANTIZATION),
        **_all("per_tensor_affine per_tensor_symmetric per_channel_affine per_channel_symmetric", _NO_QUANTIZATION),
        **_all("uint64 complex32 chalf float4_e2m1fn_x2 float8_e8m0fnu", _NO_DTYPE),
        **_all("float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz", _NO_DTYPE),
        **_all("Stream Event", _NO_DEVICE),
        **_all("SymInt SymFloat SymBool cond while_loop", _EAGER),
        **_all("sparse_bsr sparse_bsc sparse_bsr_tensor sparse_bsc_tensor", Lacks("its sparse tensors have no blocks")),
        **_all("set_warn_always set_deterministic_debug_mode init_num_threads", _IGNORED),
        **_all("set_flush_denormal is_deterministic_algorithms_warn_only_enabled is_vulkan_available", _NO),
        **_all("has_mkl has_openmp has_cudnn has_mps", False),
        **{
            "sym_int": int,
            "sym_float": float,
            "sym_max": max,
            "sym_min": min,
        },
        "set_anomaly_enabled": At("minigrad.autograd:set_detect_anomaly"),
        "get_device": At("minigrad:Tensor.get_device"),
        "to_dlpack": At("minigrad.utils.dlpack:to_dlpack"),
        "igamma": At("minigrad.special:gammainc"),
        "igammac": At("minigrad.special:gammaincc"),
        "range": At(f"{_FUNCTIONS}:inclusive_range"),
        "dsmm": At("minigrad:spmm"),
        **_from(
            "minigrad.compat.fake_quantization", "fake_quantize_per_channel_affine fake_quantize_per_tensor_affine"
        ),
        **_from(_HELPERS, "layout memory_format"),
        **_from(_FUNCTIONS, "scalar_tensor rsub typename chain_matmul constant_pad_nd dropout"),
        **_from(_FUNCTIONS, "embedding batch_norm norm_except_dim _weight_norm"),
        **_from(_FUNCTIONS, "instance_norm grid_sampler _shape_as_tensor _softmax _log_softmax _standard_gamma"),
        **_from(
            _FUNCTIONS, "_sample_dirichlet dropout_ alpha_dropout feature_dropout fill binomial convolution _check"
        ),
        **_from("minigrad.compat.cells", "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell lstm gru rnn_tanh rnn_relu"),
        **_from(_LOSSES, "binary_cross_entropy_with_logits cosine_embedding_loss hinge_embedding_loss kl_div"),
        **_from(_LOSSES, "margin_ranking_loss poisson_nll_loss triplet_margin_loss"),
        **{f"unsafe_{name}": At(f"minigrad:{name}") for name in ("chunk", "split")},
        **{
            name: At(f"minigrad:Tensor.{name}")
            for name in ("as_strided_", "is_inference", "is_neg", "is_signed", "resolve_neg")
        },
        **_from("minigrad.autograd", "is_anomaly_enabled"),
        **_from(_FUNCTIONS, "ByteStorage frexp frobenius_norm nuclear_norm"),
        "torch": At("minigrad"),
        "_disable_dynamo": _UNCOMPILED,
        "resize_as_": At("minigrad:Tensor.resize_as_"),
        # These take their arguments as `nn.functional`'s do.
        **_from(_F, "adaptive_avg_pool1d avg_pool1d max_pool1d max_pool2d max_pool3d bilinear pairwise_distance pdist"),
        **_from(_F, "conv3d conv_transpose1d conv_transpose2d conv_transpose3d group_norm layer_norm rms_norm"),
        **_from(_F, "celu selu prelu rrelu threshold hardshrink pixel_shuffle pixel_unshuffle channel_shuffle"),
        **_from(_F, "celu_ selu_ rrelu_ threshold_"),
    },
    "torch.ops": {"aten": At("minigrad.compat.aten")} | _from(_HELPERS, "load_library"),
    "torch.types": {
        **_all("Number", int | float | bool),
        **_all("Device _size Storage", Any),
        **{"_int": int, "_float": float, "_bool": bool},
        **{"_dtype": At("minigrad:dtype"), "_device": At("minigrad:device"), "Tensor": At("minigrad:Tensor")},
    },
    "torch.torch_version": _from("minigrad.compat.version", "TorchVersion"),
    "torch.random": _from(_HELPERS, "fork_rng"),
    "torch.autograd": _all("ProfilerActivity DeviceType", _NO_PROFILER)
    | {"set_multithreading_enabled": _unchanged_block},
    "torch.autograd.function": _from(_HELPERS, "InplaceFunction")
    | {"BackwardCFunction": At("minigrad.autograd.context:FunctionCtx")},
    "torch.nn.grad": _from(_FUNCTIONS, " ".join(f"conv{rank}d_input conv{rank}d_weight" for rank in (1, 2, 3))),
    "torch.nn.common_types": {
        f"_{kind}_{rank}{optional}_t": Any
        for kind in ("size", "ratio")
        for rank in (*range(1, 7), "any")
        for optional in ("", "_opt")
    },
    "torch.nn.functional": {
        **_from("minigrad.overrides", "handle_torch_function has_torch_function"),
        **_from("minigrad.overrides", "has_torch_function_unary has_torch_function_variadic"),
        **_from("minigrad.compat.attention", "_canonical_mask _mha_shape_check _none_or_dtype"),
        **_from("minigrad.compat.attention", "_in_projection _in_projection_packed"),
        **_all("fractional_max_pool2d fractional_max_pool3d", _NO_LAYER),
        **_from("minigrad.nn.modules.utils", "_single _pair _triple"),
        "_get_softmax_dim": lambda name, ndim, stacklevel: int(ndim not in (0, 1, 3)),
        "_Reduction": At("minigrad.nn:_reduction"),
        "Tensor": At("minigrad:Tensor"),
        **{"torch": At("minigrad"), "math": At("math"), "grad": At("minigrad.nn:grad")},
    },
    "torch.utils.data._utils.collate": {
        "np_str_obj_array_pattern": re.compile("[SaUO]"),  # the kinds of NumPy array that do not hold numbers
        "default_collate_err_msg_format": "a batch must hold tensors, arrays, numbers, dicts or lists, but has {}",
    },
    "torch.nn.utils.stateless": _from("minigrad.func", "_reparametrize_module"),
    "torch.nn._reduction": {
        "get_enum": ["none", "mean", "sum"].index,
        "legacy_get_string": lambda size_average, reduce, emit_warning=True: (
            "none" if reduce not in (None, True) else "sum" if size_average not in (None, True) else "mean"
        ),
    },
    "torch.nn": _all("CrossMapLRN2d FractionalMaxPool2d FractionalMaxPool3d", _NO_LAYER),
    "torch.nn.modules.transformer": {
        "_generate_square_subsequent_mask": At("minigrad.nn:Transformer.generate_square_subsequent_mask")
    },
    "torch.nn.utils.rnn": _from(_FUNCTIONS, "invert_permutation"),
    "torch.testing": _from(_FUNCTIONS, "assert_allclose"),
    "torch.utils._pytree": {
        **_from(_TREES, "tree_flatten tree_leaves tree_map_only tree_unflatten"),
        "tree_map": At("minigrad._nests:map_leaves"),
    },
    "torch._six": {  # until PyTorch 2
        "inf": float("inf"),
        "nan": float("nan"),
        "string_classes": (str, bytes),
        "int_classes": int,
        "container_abcs": At("collections.abc"),
    },
    "torch._C": {
        **_all("_log_api_usage_once _get_tracing_state _jit_set_profiling_executor _jit_set_profiling_mode", _IGNORED),
        **_all("_jit_override_can_fuse_on_cpu _jit_override_can_fuse_on_gpu _jit_set_texpr_fuser_enabled", _IGNORED),
        **_all("_jit_set_nvfuser_enabled _jit_set_bailout_depth", _IGNORED),
        "_get_privateuse1_backend_name": _answering("privateuseone"),
        "_TensorBase": At("minigrad._C:TensorBase"),
        "_are_functorch_transforms_active": At("minigrad._C:is_transformed"),
        "_len_torch_dispatch_stack": _ZERO,
        "_disabled_torch_function_impl": At("minigrad._seam:disabled_torch_function"),
        "DisableTorchFunctionSubclass": At("minigrad._seam:hearing_subclasses"),
    },
    "torch._C._functorch": _from(_HELPERS, "is_functorch_wrapped_tensor"),
    "torch.storage": _from(_HELPERS, "_load_from_bytes"),
    "torch._tensor": _all("_rebuild_from_type _rebuild_from_type_v2", At(f"{_REBUILDERS}:subclass")),
    "torch._utils": {
        "_rebuild_tensor": At(f"{_REBUILDERS}:view"),
        "_rebuild_tensor_v2": At(f"{_REBUILDERS}:tensor"),
        "_rebuild_sparse_tensor": At(f"{_REBUILDERS}:sparse"),
        **_all("_rebuild_parameter _rebuild_parameter_with_state", At(f"{_REBUILDERS}:parameter")),
        "_accumulate": At("itertools:accumulate"),
        **_from(_HELPERS, "_flatten_dense_tensors _unflatten_dense_tensors"),
        "is_compiling": _NO,
    },
    "torch._jit_internal": {
        **_from("typing", "Dict Final List Optional Tuple"),
        **_all("_copy_to_script_wrapper _overload _overload_method export ignore unused", _UNCOMPILED),
        "is_scripting": _NO,
    },
    "torch._torch_docs": {  # which copies of PyTorch's layers put in their docstrings
        "reproducibility_notes": {f"{kind}_reproducibility_note": "" for kind in ("forward", "backward", "cudnn")}
    },
    "torch.__config__": _all("show parallel_info", _answering("minigrad")),
    "torch.jit": {
        **_all("script_method interface script_if_tracing _script_if_tracing _overload", _UNCOMPILED),
        **_all("trace trace_module save load freeze optimize_for_inference fork wait _get_trace_graph", _EAGER),
        **_all("RecursiveScriptModule TracedModule TopLevelTracedModule ScriptFunction", _EAGER),
        **_all("set_fusion_strategy enable_onednn_fusion", _IGNORED),
        **_all("optimized_execution fuser", _unchanged_block),
        **_from(_COMPILED, "ScriptModule"),
        "isinstance": At(f"{_HELPERS}:is_instance"),
        "TracerWarning": type("TracerWarning", (Warning,), {}),
        "Attribute": lambda value, type: value,
    },
    "torch.jit.annotations": {
        **_from("typing", "Any Dict List Optional Tuple Union"),
        **_all("BroadcastingList1 BroadcastingList2 BroadcastingList3", list),
        "Tensor": At("minigrad:Tensor"),
    },
    "torch.fx": {"wrap": _UNCOMPILED},
    "torch.fx._symbolic_trace": {"is_fx_tracing": _NO},
    "torch.onnx": {"is_in_onnx_export": _NO},
    "torch.compiler": _COMPILER,
    "torch._dynamo": _COMPILER
    | {"optimize": _answering(lambda function: function)}
    | _from(_COMPILED, "OptimizedModule"),
    "torch._dynamo.eval_frame": _from(_COMPILED, "OptimizedModule"),
    "torch._dynamo.config": {"cache_size_limit": 8, "recompile_limit": 8},
    "torch._inductor.config": {"triton": SimpleNamespace(), "cpp": SimpleNamespace()},
    "torch.distributed": _all(
        "is_available is_initialized is_nccl_available is_gloo_available is_mpi_available is_torchelastic_launched", _NO
    ),
    "torch.profiler": _PROFILER,
    "torch.autograd.profiler": _PROFILER | _from(_HELPERS, "profile"),
    "torch.mps": _UNUSED_DEVICE,
    "torch.xpu": _UNUSED_DEVICE,
    "torch.mtia": _UNUSED_DEVICE,
    "torch.cpu": {"is_available": _answering(True), "synchronize": _IGNORED, "device_count": _answering(1)},
    "torch.cuda": {
        **_from("minigrad.cuda.streams", "Event Stream current_stream default_stream stream"),
        **_from("minigrad.random", "initial_seed"),
        **_all("CUDAGraph graph get_device_properties", _NO_DEVICE),
        **_all("get_device_capability mem_get_info memory_summary memory_stats", _NO_DEVICE),
        **_from(_DEVICES, "get_rng_state set_rng_state get_rng_state_all set_rng_state_all reset_peak_memory_stats"),
        **_all("memory_reserved memory_cached", At("minigrad.cuda:memory_allocated")),
        **_all("max_memory_reserved max_memory_cached", At("minigrad.cuda:max_memory_allocated")),
        "device_of": lambda tensor: _unchanged_block(),  # there is one GPU at most
        "is_initialized": At("minigrad.cuda:is_available"),
        "_initialized": False,  # asked before saving the GPU's generator, which here is the CPU's
        "device": At(f"{_DEVICES}:on_gpu"),
        **_all("is_current_stream_capturing", _NO),
        **_all("ipc_collect init set_per_process_memory_fraction", _IGNORED),
        **_all("reset_max_memory_allocated reset_max_memory_cached", At(f"{_DEVICES}:reset_peak_memory_stats")),
    },
    "torch.cuda.nvtx": {**_all("range_push range_pop mark", _IGNORED), "range": _unchanged_block},
    "torch.backends.cuda": {
        **_all("enable_flash_sdp enable_mem_efficient_sdp enable_math_sdp enable_cudnn_sdp", _IGNORED),
        **_all("flash_sdp_enabled mem_efficient_sdp_enabled", _NO),
        "is_built": At("minigrad.cuda:is_available"),
        "sdp_kernel": _unchanged_block,
    },
    "torch.backends.cudnn": {"flags": _unchanged_block, "is_acceptable": _NO, "conv": SimpleNamespace()},
    **_all("torch.backends.mkl torch.backends.mkldnn torch.backends.openmp", {"is_available": _NO, "enabled": False}),
    "torch.backends.opt_einsum": {"is_available": _NO, "enabled": False, "strategy": None},
    "torch.backends.mha": {"set_fastpath_enabled": _IGNORED, "get_fastpath_enabled": _NO},
    "torch.nn.attention": {
        "sdpa_kernel": _unchanged_block,
        "SDPBackend": SimpleNamespace(MATH=0, FLASH_ATTENTION=1, EFFICIENT_ATTENTION=2, CUDNN_ATTENTION=3),
    },
    "torch.nn.parallel": {
        **_all("DistributedDataParallel replicate scatter gather parallel_apply", _ONE_PROCESS),
        **_from(_HELPERS, "data_parallel"),
    },
    "torch.optim.optimizer": {
        **_all("ParamsT _params_t params_t", typing.Iterable[Any]),
        "StateDict": dict[str, Any],
        "_default_to_fused_or_foreach": _answering((False, False)),
        "_get_capturable_supported_devices": _answering([]),
        **_from(_HELPERS, "_use_grad_for_differentiable"),
    },
    "torch.optim.lbfgs": _from(_HELPERS, "_strong_wolfe"),
    "torch.utils._foreach_utils": _from(_HELPERS, "_group_tensors_by_device_and_dtype")
    | _all("_has_foreach_support _device_has_foreach_support", _NO),
    "torch.utils.checkpoint": _from(_DEVICES, "get_device_states set_device_states")
    | _from(_HELPERS, "detach_variable"),
    "torch._vmap_internals": _all("_vmap vmap", At("minigrad.func:vmap")),
    "torch.utils.hooks": {"RemovableHandle": At("minigrad.nn.modules.hooks:RemovableHandle")},
    "torch.utils.model_zoo": {"load_url": At("minigrad.hub:load_state_dict_from_url"), "tqdm": At("tqdm:tqdm")},
    "torch.utils.data": _all("IterDataPipe MapDataPipe", _INTERNAL),
    "torch.utils.data.dataloader": _all(
        "_BaseDataLoaderIter _DatasetKind _InfiniteConstantSampler "
        "_MultiProcessingDataLoaderIter _SingleProcessDataLoaderIter",
        _INTERNAL,
    ),
    "torch.hub": {
        **_all("load list help", Lacks("it runs no code from other repositories; clone one and import its model")),
        "tqdm": At("tqdm:tqdm"),
    },
    "torch.serialization": {"SourceChangeWarning": type("SourceChangeWarning", (Warning,), {}), "DEFAULT_PROTOCOL": 2}
    | {"_get_layout": At(f"{_REBUILDERS}:layout_named")},
    "torchvision": {
        "disable_beta_transforms_warning": _IGNORED,
        "get_image_backend": _answering("PIL"),
        "_is_tracing": _NO,
    },
    **_all("torchvision.datasets.cifar torchvision.datasets.mnist", _DATASET_HELPERS),
    "torchvision._internally_replaced_utils": _from("minigrad.hub", "load_state_dict_from_url"),
    "torchvision.utils": {"_log_api_usage_once": _IGNORED},
    "torchvision.datasets.utils": {"download_file_from_google_drive": Lacks("download the file by hand")},
    "torchvision.datasets.folder": {"accimage_loader": _INTERNAL},
    "torchvision.datasets.vision": {"StandardTransform": _INTERNAL},
    "torchvision.models.resnet": {"_resnet": _INTERNAL},
    "torchvision.transforms.functional": {
        "_interpolation_modes_from_int": At("minigrad.vision.transforms:InterpolationMode"),
    },
    "torch.optim.lr_scheduler": _from("minigrad.optim", "Optimizer"),
    "torch.sparse": {"torch": At("minigrad"), "check_sparse_tensor_invariants": _unchanged_block},  # always checked
    **_all(
        "torchvision.io torchvision.io.image",
        _from("minigrad.compat.images", "ImageReadMode decode_image read_file read_image")
        | _all("decode_jpeg decode_png decode_webp", At("minigrad.compat.images:decode_image"))
        | _from("minigrad.vision.encoding", "encode_jpeg encode_png write_file write_jpeg write_png"),
    ),
    "torchvision.ops": _all(
        "DeformConv2d deform_conv2d FeaturePyramidNetwork MultiScaleRoIAlign RoIAlign RoIPool roi_align roi_pool",
        _NO_MODEL,
    ),
    "torchvision.models": _all(
        "ConvNeXt convnext_base ConvNeXt_Base_Weights convnext_large ConvNeXt_Large_Weights convnext_small "
        "ConvNeXt_Small_Weights convnext_tiny ConvNeXt_Tiny_Weights efficientnet_b5 EfficientNet_B5_Weights "
        "efficientnet_b6 EfficientNet_B6_Weights efficientnet_b7 EfficientNet_B7_Weights efficientnet_v2_l "
        "EfficientNet_V2_L_Weights efficientnet_v2_m EfficientNet_V2_M_Weights efficientnet_v2_s "
        "EfficientNet_V2_S_Weights GoogLeNet googlenet GoogLeNet_Weights GoogLeNetOutputs MaxVit maxvit_t "
        "MaxVit_T_Weights MNASNet mnasnet0_5 MNASNet0_5_Weights mnasnet0_75 MNASNet0_75_Weights mnasnet1_0 "
        "MNASNet1_0_Weights mnasnet1_3 MNASNet1_3_Weights RegNet regnet_x_16gf RegNet_X_16GF_Weights regnet_x_1_6gf "
        "RegNet_X_1_6GF_Weights regnet_x_32gf RegNet_X_32GF_Weights regnet_x_3_2gf RegNet_X_3_2GF_Weights "
        "regnet_x_400mf RegNet_X_400MF_Weights regnet_x_800mf RegNet_X_800MF_Weights regnet_x_8gf "
        "RegNet_X_8GF_Weights regnet_y_128gf RegNet_Y_128GF_Weights regnet_y_16gf RegNet_Y_16GF_Weights "
        "regnet_y_1_6gf RegNet_Y_1_6GF_Weights regnet_y_32gf RegNet_Y_32GF_Weights regnet_y_3_2gf "
        "RegNet_Y_3_2GF_Weights regnet_y_400mf RegNet_Y_400MF_Weights regnet_y_800mf RegNet_Y_800MF_Weights "
        "regnet_y_8gf RegNet_Y_8GF_Weights resnext101_64x4d ResNeXt101_64X4D_Weights shufflenet_v2_x0_5 "
        "ShuffleNet_V2_X0_5_Weights shufflenet_v2_x1_0 ShuffleNet_V2_X1_0_Weights shufflenet_v2_x1_5 "
        "ShuffleNet_V2_X1_5_Weights shufflenet_v2_x2_0 ShuffleNet_V2_X2_0_Weights ShuffleNetV2 swin_b Swin_B_Weights "
        "swin_s Swin_S_Weights swin_t Swin_T_Weights swin_v2_b Swin_V2_B_Weights swin_v2_s Swin_V2_S_Weights "
        "swin_v2_t Swin_V2_T_Weights SwinTransformer vit_h_14 ViT_H_14_Weights vit_l_16 ViT_L_16_Weights vit_l_32 "
        "ViT_L_32_Weights",
        _IN_TIMM,
    ),
    "torch.distributions": _all("GeneralizedPareto LKJCholesky Wishart", _NO_FAMILY),
    "torch.distributions.multivariate_normal": _from(_FUNCTIONS, "_precision_to_scale_tril"),
    "torch.utils.deterministic": {"fill_uninitialized_memory": False},
    "torchvision.datasets": _all(
        "CLEVRClassification CREStereo Caltech101 Caltech256 CarlaStereo Cityscapes CocoCaptions CocoDetection "
        "Country211 DTD ETH3DStereo EuroSAT FER2013 FGVCAircraft FallingThingsStereo Flickr30k Flickr8k Flowers102 "
        "FlyingChairs FlyingThings3D Food101 GTSRB HD1K HMDB51 INaturalist ImageNet Imagenette InStereo2k Kinetics "
        "Kitti Kitti2012Stereo Kitti2015Stereo KittiFlow LFWPairs LFWPeople LSUN LSUNClass Middlebury2014Stereo "
        "MovingMNIST OxfordIIITPet PCAM PhotoTour Places365 QMNIST RenderedSST2 SBDataset SBU SEMEION SUN397 "
        "SceneFlowStereo Sintel SintelStereo StanfordCars UCF101 VOCDetection VOCSegmentation WIDERFace",
        _NO_READER,
    ),
}

# For `minigrad run --check`: packages that cannot work, and methods of Tensor whose names hardly any other class has.
PACKAGES_OUT_OF_SCOPE = frozenset(
    "accelerate apex deepspeed diffusers lightning pytorch_lightning torch_geometric torch_scatter torch_sparse "  # noqa: SIM905
    "torchaudio torchtext transformers triton".split()
)
RARE_METHODS = frozenset(
    "align_as align_to refine_names rename_ to_mkldnn to_sparse_bsr to_sparse_bsc "  # noqa: SIM905
    "int_repr q_scale q_zero_point dequantize sparse_mask sparse_resize_ "
    "index_reduce index_reduce_ geqrf orgqr ormqr lu_solve triangular_solve map_ "
    "as_strided_ to_padded_tensor sspaddmm".split()
)
