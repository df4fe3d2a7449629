import numpy as np
import tifffile
from PIL import Image


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() in (".tif", ".tiff"):
        tifffile.imwrite(path, array, **options)
    else:
        Image.fromarray(array).save(path, **options)
    return path


def three_blobs(values=(1, 2, 3)):
    labels = np.zeros((40, 48), np.int32)
    labels[2:10, 3:12], labels[16:26, 20:30], labels[30:38, 5:15] = values
    return labels


def same_objects(first, second):
    pairs = np.unique(np.stack([first.ravel(), second.ravel()]), axis=1)
    one_to_one = pairs.shape[1] == len(set(pairs[0])) == len(set(pairs[1]))
    return first.shape == second.shape and one_to_one and np.array_equal(first > 0, second > 0)


def same_weights(first_run, second_run):
    from safetensors.numpy import load_file

    first, second = (load_file(run / "model.safetensors") for run in (first_run, second_run))
    return first.keys() == second.keys() and all(np.array_equal(first[key], second[key]) for key in first)


def picture_of(path, **given):
    """A file's pixels as uda shows them to people."""
    from uda.imaging.calibration import Given
    from uda.imaging.rasters import open_raster

    raster = open_raster(path, Given(**given))
    return raster.picture((0, 0, *raster.shape))


def unbalanced(path):
    return picture_of(path, modality="brightfield", is_balanced=False)
