"""Draw images/objects.png: the objects in a generated depth frame.

Usage: python docs/generate_objects_image.py [MODEL]

MODEL is a classifier of boxes, cans, bowls and mugs. Without it, the boxes are numbered and have no class.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps

import pointfold as pf

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulated_scans import Solid, create_room, render_frame

CAMERA = (0.0, -0.7, 0.6)  # meters
SOLIDS = [
    Solid("box", (-0.26, -0.04, 0), (0.16, 0.06, 0.22), 0.4),
    Solid("bowl", (-0.04, -0.23, 0), (0.16, 0.16, 0.065)),
    Solid("cylinder", (-0.06, 0.14, 0), (0.08, 0.08, 0.14)),
    Solid("mug", (0.22, -0.12, 0), (0.09, 0.09, 0.1)),
    Solid("box", (0.277, -0.12, 0.025), (0.03, 0.012, 0.055)),  # the mug's handle
    Solid("box", (0.22, 0.2, 0), (0.14, 0.05, 0.19), 0.3),
]
TITLE_HEIGHT = 70  # pixels
MARGIN = 16  # pixels


def main():
    frame = render_frame([*create_room("table"), *SOLIDS], CAMERA, width=640)[0]
    objects = pf.find_objects(frame, model=sys.argv[1] if len(sys.argv) > 1 else None)
    with TemporaryDirectory() as directory:
        path = Path(directory) / "objects.png"
        pf.view(objects).save(path)
        image = Image.open(path).convert("RGB")
    image = image.crop((0, TITLE_HEIGHT, *image.size))
    image = ImageOps.expand(image.crop(ImageOps.invert(image).getbbox()), MARGIN, "white")
    image.save(Path(__file__).parent / "images" / "objects.png", optimize=True)


if __name__ == "__main__":
    main()
