"""Starting a scene model from another's weights."""

import torch

from pointfold.models.model import Model
from pointfold.models.scene_metadata import get_scene_features
from pointfold.ops.voxel_statistics.descriptor_kernel import POINT_GEOMETRY_WIDTH
from pointfold.transforms.scenes.pyramid import FIXED_WIDTH


@torch.no_grad()
def transfer_scene_weights(model: Model, pretrained: Model) -> None:
    """Copy the weights of `pretrained`, which has the same architecture, to `model`.

    Feature channels are matched by name and classes by code. A new channel starts with no effect.
    """
    channels, pretrained_channels = (_list_channels(each) for each in (model, pretrained))
    shared_channels = [
        (index, pretrained_channels.index(channel))
        for index, channel in enumerate(channels)
        if channel in pretrained_channels
    ]
    pretrained_state = pretrained.network.state_dict()
    for name, tensor in model.network.state_dict().items():
        source = pretrained_state[name]
        if name.startswith("logits."):
            for index, code in enumerate(model.metadata.classes):
                if code in pretrained.metadata.classes:
                    tensor[index] = source[pretrained.metadata.classes.index(code)]
        elif name.endswith(("descriptor_mean", "descriptor_scale")):
            tensor[:FIXED_WIDTH] = source[:FIXED_WIDTH]
        elif name.endswith("embed.weight"):
            _copy_columns(tensor, source, FIXED_WIDTH, 2, shared_channels)
        elif name == "point_inputs.weight":
            _copy_columns(tensor, source, POINT_GEOMETRY_WIDTH, 1, shared_channels)
        else:
            tensor.copy_(source)


def _list_channels(model: Model) -> list[tuple[str, int]]:
    """Return each channel's feature and its index within that feature."""
    names = get_scene_features(model.metadata).channel_names
    return [(name, index - names.index(name)) for index, name in enumerate(names)]


def _copy_columns(
    target: torch.Tensor, source: torch.Tensor, fixed_count: int, channel_width: int, pairs: list[tuple[int, int]]
) -> None:
    """Copy the first `fixed_count` columns, and `channel_width` columns for each (target, source) channel pair."""
    target.zero_()
    target[:, :fixed_count] = source[:, :fixed_count]
    for target_channel, source_channel in pairs:
        columns = source.narrow(1, fixed_count + channel_width * source_channel, channel_width)
        target.narrow(1, fixed_count + channel_width * target_channel, channel_width).copy_(columns)
