"""3DmFV-Net (Ben-Shabat, Lindenbaum and Fischer), and the smaller networks of its Tables 1 and 2."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from pointfold import fisher
from pointfold.core.batch import Batch
from pointfold.core.errors import PointfoldError
from pointfold.core.settings import VARIANTS
from pointfold.core.validation import validate_choice
from pointfold.fisher.reference import compute_point_terms
from pointfold.networks.base import Network, Output
from pointfold.networks.inception import build_fully_connected, build_inception_body, build_voxnet_body
from pointfold.networks.layers import BatchNorm

_HEAD_WIDTHS = {"inception": (1024, 256, 128), "voxnet": (128,), "mlp": (1024, 256, 128), "linear": ()}
_CONVOLUTIONAL_BODIES = {"inception": build_inception_body, "voxnet": build_voxnet_body}
_POINT_WIDTHS = 256, 256, 128  # The paper does not give its own.


class FisherNet(Network):
    """A network on `fisher_vectors`.

    Args:
        classes: The number of classes, or of a segmenter's categories.
        grid: The number of Gaussians along each axis.
        parts: The number of parts over all categories, or 0 to classify only.
        body: "inception", "voxnet", "mlp" or "linear".
        sigma: The Gaussians' standard deviation, 1 / grid by default.
        variant: The statistics that it takes, as in `fisher_vectors`.
        fitted: Whether its grid³ Gaussians come from `set_mixture` and not from a grid.
        category_input: Whether a segmenter takes each cloud's category.
        global_batch_norm: Whether a segmenter normalizes the body's output with batch norm, and not layer norm.
    """

    encoding_batch_size = 256
    class_parameters = ("logits.", "segmenter.category")
    part_parameters = ("segmenter.logits.",)

    def __init__(
        self,
        classes: int = 40,
        grid: int = 8,
        parts: int = 0,
        *,
        body: str = "inception",
        sigma: float | None = None,
        variant: str = "full",
        fitted: bool = False,
        category_input: bool = True,
        global_batch_norm: bool = False,
    ) -> None:
        super().__init__()
        body = validate_choice("body", body, list(_HEAD_WIDTHS))
        if fitted and (parts or body in _CONVOLUTIONAL_BODIES):
            raise PointfoldError("a fitted mixture is not a grid, so only the mlp and linear classifiers take one")
        self.classes = classes
        self.parts = parts
        self.grid = grid
        self.sigma = sigma
        self.variant = validate_choice("variant", variant, VARIANTS)

        channel_count = len(fisher.CHANNELS[self.variant])
        if body in _CONVOLUTIONAL_BODIES:
            self.body, body_width = _CONVOLUTIONAL_BODIES[body](channel_count, grid)
        else:
            self.body = nn.Flatten()
            body_width = channel_count * grid**3
        widths = body_width, *_HEAD_WIDTHS[body]
        self.head = nn.Sequential()
        for in_channels, out_channels in pairwise(widths):
            self.head.append(build_fully_connected(in_channels, out_channels))
            self.head.append(nn.Dropout(0.3))
        self.logits = nn.Linear(widths[-1], classes)
        category_count = classes * category_input
        self.segmenter = PointHead(grid**3, body_width, category_count, parts, global_batch_norm) if parts else None
        self.gaussians = nn.Buffer(torch.ones(grid**3, 7)) if fitted else None
        self.embedding_width = self.pooled_width = widths[-1] if self.head else classes
        self.inference_batch_size = max(16384 // grid**3, 1) if body == "inception" else self.encoding_batch_size
        self.init_xavier_uniform()

    def set_mixture(self, mixture: fisher.Mixture) -> None:
        """Use the grid³ Gaussians of `mixture`. The network must have been built with `fitted=True`."""
        assert self.gaussians is not None
        self.gaussians.copy_(torch.column_stack(list(mixture)))

    def initialize_from_clouds(self, load_clouds: Callable[[], Batch], seed: int) -> None:
        """If the Gaussians are not a grid, fit them by EM to the clouds that `load_clouds` returns."""
        if self.gaussians is not None:
            self.set_mixture(fisher.fit_mixture([load_clouds().points], self.grid**3, seed))

    def _encode_batch(self, batch: Batch, low_resolution: bool) -> Tensor:
        mixture = None
        if self.gaussians is not None:
            mixture = fisher.Mixture(self.gaussians[:, 0], self.gaussians[:, 1:4], self.gaussians[:, 4:])
        return fisher.encode_batch(batch, self.grid, self.sigma, self.variant, mixture=mixture)

    def outputs(self, encoded: Tensor) -> Output:
        """Return the outputs for (B, channels, grid, grid, grid) Fisher vectors, or (B, channels, grid³) if fitted."""
        global_features = self.body(encoded.movedim(1, -1).contiguous())
        hidden = self.head(global_features)
        logits = self.logits(hidden)
        embedding = hidden if self.head else logits
        decoder_features = (self.segmenter.whole(global_features),) if self.segmenter else ()
        return Output(logits, logits[:, :0], embedding, embedding[:, None], decoder_features)

    def point_logits(self, fields: tuple[Tensor, ...], points: Tensor, categories: Tensor | None = None) -> Tensor:
        """Return the (B, parts, Q) logits of (B, Q, 3) `points`, from `outputs(...).fields` and (B,) `categories`."""
        assert self.segmenter is not None
        with torch.autocast(points.device.type, enabled=False):
            terms = compute_point_terms(points, fisher.build_grid_mixture(self.grid, self.sigma, points.device))
        return self.segmenter(terms, fields[0], categories).mT


class PointHead(nn.Module):
    """An MLP on a point's 7 `gaussian_count` terms, the body's `global_width` outputs and a one-hot category.

    Its first layer is split by input, so that nothing is tiled across the points. The per-point and the global part
    are normalized separately, or the body's many features would outweigh the point's own.
    """

    def __init__(
        self, gaussian_count: int, global_width: int, category_count: int, part_count: int, global_batch_norm: bool
    ) -> None:
        super().__init__()
        width = _POINT_WIDTHS[0]
        self.terms = nn.ModuleList(nn.Linear(gaussian_count * term_count, width) for term_count in (1, 3, 3))
        global_norm = BatchNorm(width) if global_batch_norm else nn.LayerNorm(width)
        self.whole = nn.Sequential(nn.Linear(global_width, width), global_norm)
        self.norm = BatchNorm(width)
        self.category = nn.Parameter(0.1 * torch.randn(category_count, width)) if category_count else None
        self.hidden = nn.Sequential(*(build_fully_connected(*pair) for pair in pairwise(_POINT_WIDTHS)))
        self.logits = nn.Linear(_POINT_WIDTHS[-1], part_count)

    def forward(self, terms: tuple[Tensor, ...], global_features: Tensor, categories: Tensor | None) -> Tensor:
        """Return (B, Q, parts) logits from (B, Q, 1 or 3, K) `terms`, (B, 256) `global_features` and `categories`."""
        if self.category is not None:
            if categories is None:
                raise PointfoldError("pass each cloud's category, or build the network with category_input=False")
            global_features = global_features + self.category[categories].to(global_features.dtype)
        x = self.norm(sum(layer(term.flatten(2)) for layer, term in zip(self.terms, terms, strict=True)))
        x = (x + global_features[:, None].to(x.dtype)).relu_()
        return self.logits(self.hidden(x))
