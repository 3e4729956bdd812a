"""One leaf with a lesion, and the means to write it and read it back in each label format."""

import base64
import io
import json

import numpy as np
from PIL import Image

from agrizoo.datasets.discover import find_set
from agrizoo.datasets.examples import for_each
from agrizoo.datasets.labels import scan_labels
from agrizoo.imagery.preprocess import prepare

HEIGHT, WIDTH = 64, 72
CLASSES = ("background", "leaf", "lesion")
LEAF, LESION = [8, 4, 60, 4, 60, 50, 8, 50], [20, 10, 30, 10, 30, 16, 20, 16]
TRUTH = np.zeros((HEIGHT, WIDTH), np.uint8)
TRUTH[4:50, 8:60], TRUTH[10:16, 20:30] = 1, 2
COLOURS = np.array([[90, 60, 30], [0, 200, 0], [255, 0, 0]], np.uint8)


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None or isinstance(content, np.ndarray):
            Image.fromarray(np.full((HEIGHT, WIDTH, 3), 99, np.uint8) if content is None else content).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return root


def read(data, split=None, model_classes=None, **options):
    found = find_set(data, "segmentation", **options)
    examples = found.splits[split or next(iter(found.splits))]()
    labels = scan_labels(found, examples, model_classes)
    masks = for_each(examples, lambda each: labels.read(each, prepare(each.read(None), ("red", "green", "blue"))))
    return labels.classes, masks


def coco(file_name="a.jpg", lesion=(LESION,), categories=(), width=WIDTH):
    return {
        "images": [{"id": 7, "file_name": file_name, "height": HEIGHT, "width": width}],
        "annotations": [
            {"image_id": 7, "category_id": 5, "segmentation": lesion},  # under the leaf, by its order
            {"image_id": 7, "category_id": 3, "segmentation": [LEAF]},
        ],
        "categories": [*categories, {"id": 3, "name": "leaf"}, {"id": 5, "name": "lesion"}],
    }


def runs(mask):
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False, append=not mask[-1, -1]))
    return {"size": mask.shape, "counts": np.diff(changes, prepend=0).tolist()}


def yolo(*shapes):
    return "".join(f"{n} {' '.join(map(str, np.divide(xy, [WIDTH, HEIGHT] * 4)))}\r\n" for n, xy in shapes)


def labelme(lesion):
    leaf = {"label": "leaf", "points": np.reshape(LEAF, (4, 2)).tolist(), "shape_type": "polygon"}
    return {"shapes": [{"label": "lesion"} | lesion, leaf], "imageHeight": HEIGHT, "imageWidth": WIDTH}


def as_png(pixels):
    Image.fromarray(pixels).save(data := io.BytesIO(), "PNG")
    return base64.b64encode(data.getvalue()).decode()


YOLO = yolo((1, LESION), (0, LEAF))
BOX = {"points": [[30, 16], [20, 10]], "shape_type": "rectangle"}
