"""Model files whose networks are too large to commit: their metadata is recorded, and their weights come from a seed.

The recorded outputs depend on every function here, so none of them may change its results.
"""

import hashlib
import json
import zlib

import numpy as np
import safetensors.numpy

import pointfold as pf


def make_probe_cloud():
    """Return a spiral with one outlier. It uses no random numbers, so it never changes."""
    t = np.arange(3000) / 3000
    points = np.column_stack([t * np.cos(40 * t), 0.6 * t * np.sin(40 * t), np.sin(3 * t) ** 2])
    return pf.Cloud(np.vstack([points, [[50, 0, 0]]]), {"intensity": np.append(t, 0)})


def summarize_prediction(prediction):
    """Return the novelty, and the class probabilities or a sample of the per-point labels and confidences."""
    if isinstance(prediction, pf.Answer):
        return {"novelty": prediction.novelty, "probabilities": list(prediction.probabilities.values())}
    return {
        "novelty": prediction.novelty,
        "probabilities": prediction.confidence[::150].tolist(),
        "labels": prediction.labels[::150].tolist(),
    }


def hash_tensor_layout(layout):
    """Return the SHA-256 of a mapping from tensor name to [dtype, shape]."""
    return hashlib.sha256(json.dumps(layout, sort_keys=True).encode()).hexdigest()


def fill_seeded_tensors(layout):
    """Return a tensor for each entry of `layout`, scaled so that activations neither vanish nor saturate."""
    tensors = {}
    for name, (dtype, shape) in layout.items():
        rng = np.random.RandomState(zlib.crc32(name.encode()))  # The legacy generator's stream is frozen.
        values = rng.uniform(-1, 1, shape)
        if name.endswith("gaussians"):
            values = values * [0.02, 0.6, 0.6, 0.6, 0.1, 0.1, 0.1] + [1 / shape[0], 0, 0, 0, 0.4, 0.4, 0.4]
        elif len(shape) > 1:
            values = values * np.sqrt((150 if "logits" in name else 5) / np.prod(shape[1:]))
        elif name.endswith(("weight", "running_var", "limits")):
            values = 1 + 0.2 * values
        else:
            values = 0.02 * values
        tensors[name] = np.asarray(values).astype(dtype)
    return tensors


def write_seeded_model(record, path):
    """Write a model file with the metadata of `record` and seeded weights."""
    tensors = fill_seeded_tensors(record["tensors"])
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].tobytes(), checksum)
    metadata = {"pointfold": json.dumps(record["metadata"] | {"checksum": checksum})}
    safetensors.numpy.save_file(tensors, path, metadata)
    return path
