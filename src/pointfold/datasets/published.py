"""The layouts in which well-known datasets are published."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pointfold.core.errors import PointfoldError
from pointfold.datasets.dataset import SPLITS, Dataset, Source

# In the order of the publisher's labels. The dataset itself does not name its parts.
_SHAPENET_PARTS = {
    "Airplane": "body wing tail engine",
    "Bag": "handle body",
    "Cap": "crown peak",
    "Car": "roof hood wheel body",
    "Chair": "back seat leg arm",
    "Earphone": "earpiece headband wire",
    "Guitar": "head neck body",
    "Knife": "blade handle",
    "Lamp": "base shade canopy tube",
    "Laptop": "keyboard screen",
    "Motorbike": "tank seat wheel handle light body",
    "Mug": "handle body",
    "Pistol": "barrel handle trigger",
    "Rocket": "body fin nose",
    "Skateboard": "wheel deck bearing",
    "Table": "top leg drawer",
}
_SCANOBJECTNN_CLASSES = "bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet"
_MODELNET10_CLASSES = "bathtub bed chair desk dresser monitor night_stand sofa table toilet"
_MODELNET40_CLASSES = (
    f"{_MODELNET10_CLASSES} airplane bench bookshelf bottle bowl car cone cup curtain door flower_pot glass_box guitar "
    "keyboard lamp laptop mantel person piano plant radio range_hood sink stairs stool tent tv_stand vase wardrobe xbox"
)
_COLUMNS_WITH_NORMALS = ("x", "y", "z", "nx", "ny", "nz")
_HDF5_SUFFIXES = (".h5", ".hdf5")
_SPLIT_TOKEN = re.compile(rf"(?<![a-z])({'|'.join(SPLITS)})(?![a-z])\d*", re.IGNORECASE)


def find_published_dataset(root: Path) -> Dataset | None:
    """Return the dataset at `root`, a directory or an HDF5 file, if it has a published layout."""
    finders = [_find_shapenetpart, _find_sydney, _find_resampled_modelnet] if root.is_dir() else []
    for find_layout in *finders, _find_hdf5:
        try:
            dataset = find_layout(root)
        except (OSError, ValueError, KeyError) as error:
            raise PointfoldError(f"{root} has a published layout, but an index file is corrupt: {error}") from error
        if dataset:
            return dataset
    return None


def is_modelnet(sources: Sequence[Source]) -> bool:
    """Return whether `sources`, from class directories, are ModelNet's shapes in any format, with its splits."""
    classes = {source.category for source in sources}
    all_classes = set(_MODELNET40_CLASSES.split())
    if not classes <= all_classes or not all(source.split for source in sources):
        return False
    if classes in (all_classes, set(_MODELNET10_CLASSES.split())):
        return True
    return all(re.match(rf"{source.category}_\d{{4}}\.", os.path.basename(source.data)) for source in sources)


def find_hdf5_split(path: str) -> str | None:
    """Return the split in the name of the HDF5 file at `path`, such as `ply_data_test0.h5`, or None."""
    if not path.lower().endswith(_HDF5_SUFFIXES):
        return None
    match = _SPLIT_TOKEN.search(Path(path).stem)
    return SPLITS[match[1].lower()] if match else None


def _read_tokens(path: Path) -> list[str]:
    return path.read_text("utf-8-sig").split()


def _build_part_names(ids_per_category: bool) -> dict[str, dict[str, str]]:
    """Return ShapeNetPart's part names. Ids start at 1 in each category, or else run from 0 across all."""
    part_names = {}
    offset = 0
    for category, text in _SHAPENET_PARTS.items():
        names = text.split()
        first_id = 1 if ids_per_category else offset
        part_names[category] = {str(part_id): name for part_id, name in enumerate(names, first_id)}
        offset += len(names)
    return part_names


def _find_shapenetpart(root: Path) -> Dataset | None:
    index_path = root / "synsetoffset2category.txt"
    if not index_path.exists():
        return None
    tokens = _read_tokens(index_path)
    categories = {
        synset: name for name, synset in zip(tokens[::2], tokens[1::2], strict=True) if (root / synset).is_dir()
    }
    has_sidecars = any((root / synset / "points").is_dir() for synset in categories)
    sources = []
    for split in "train", "val", "test":
        for entry in json.loads((root / f"train_test_split/shuffled_{split}_file_list.json").read_bytes()):
            synset, shape = entry.split("/")[-2:]
            if synset in categories:
                path = root / synset / (f"points/{shape}.pts" if has_sidecars else f"{shape}.txt")
                labels = str(root / synset / f"points_label/{shape}.seg") if has_sidecars else None
                sources.append(Source(str(path), categories[synset], split, labels=labels))
    columns = None if has_sidecars else (*_COLUMNS_WITH_NORMALS, "label")
    part_names = _build_part_names(ids_per_category=has_sidecars)
    return Dataset(sources, published="ShapeNetPart", up="+y", columns=columns, part_names=part_names)


def _find_sydney(root: Path) -> Dataset | None:
    fold_paths = sorted(root.glob("folds/fold*.txt"))
    if not fold_paths or not (root / "objects").is_dir():
        return None
    sources = [
        Source(str((root / "objects" / name).with_suffix(".csv")), name.split(".")[0], fold=fold)
        for fold, fold_path in enumerate(fold_paths)
        for name in _read_tokens(fold_path)
    ]
    columns = ("time", "intensity", "laser", "x", "y", "z", "azimuth", "range", "point_id")
    return Dataset(sources, published="Sydney Urban Objects", up="-z", columns=columns)


def _find_resampled_modelnet(root: Path) -> Dataset | None:
    names = [name for name in ("modelnet40", "modelnet10") if (root / f"{name}_train.txt").exists()]
    if not names:
        return None
    sources = []
    for split in "train", "test":
        for shape in _read_tokens(root / f"{names[0]}_{split}.txt"):
            category = shape.rpartition("_")[0]
            sources.append(Source(str(root / category / f"{shape}.txt"), category, split))
    return Dataset(sources, published="ModelNet with normals", up="+y", columns=_COLUMNS_WITH_NORMALS)


def _find_hdf5(root: Path) -> Dataset | None:
    """Recognize PointNet's layout, which ModelNet40, ShapeNetPart and ScanObjectNN share."""
    directory = root if root.is_dir() else root.parent
    variants: dict[str, list[Source]] = {}  # By the file name without its split.
    for path in sorted(path for suffix in _HDF5_SUFFIXES for path in directory.glob(f"*{suffix}")):
        split = None if path.name.startswith(".") else find_hdf5_split(str(path))
        if split:
            variants.setdefault(_SPLIT_TOKEN.sub("", path.stem), []).append(Source(str(path), split=split))
    if root.is_file():  # One file selects its variant, with all of that variant's splits.
        name = _SPLIT_TOKEN.sub("", root.stem)
        variants = {name: variants[name]} if name in variants and find_hdf5_split(str(root)) else {}
    if not variants:
        return None
    if len(variants) > 1:
        examples = ", ".join(Path(sources[-1].data).name for sources in variants.values())
        raise PointfoldError(f"{root} holds several datasets. Give one file of one variant: {examples}")

    ((variant, sources),) = variants.items()
    dataset = Dataset(sources, category_field="label")
    if "objectdataset" in variant:
        return replace(dataset, published="ScanObjectNN", up="+y", category_names=_SCANOBJECTNN_CLASSES.split())
    category_path = directory / "all_object_categories.txt"
    if category_path.exists():
        return replace(
            dataset,
            published="ShapeNetPart",
            up="+y",
            label_field="pid",
            category_names=_read_tokens(category_path)[::2],
            part_names=_build_part_names(ids_per_category=False),
        )
    names_path = directory / "shape_names.txt"
    if names_path.exists():
        dataset = replace(dataset, category_names=_read_tokens(names_path))
    return replace(dataset, published="PointNet's HDF5", up="+y") if variant.startswith("ply_data") else dataset
