"""Reduce a photograph to 16 colours, and write it to 16-colours.png. Needs Pillow.

Usage: python examples/colours.py [PHOTO]. Without one, it takes scikit-learn's sample photograph.
"""

import sys

import numpy as np
from PIL import Image, ImageOps

from kmeans_core import kmeans

if len(sys.argv) > 1:
    photo = np.asarray(ImageOps.exif_transpose(Image.open(sys.argv[1])).convert("RGB"))
else:
    from sklearn.datasets import load_sample_image

    photo = load_sample_image("china.jpg")

pixels = photo.reshape(-1, 3)  # uint8 is read as it is, with no copy
result = kmeans(pixels, 16, random_state=0)

reduced = Image.fromarray(result.labels.astype(np.uint8).reshape(photo.shape[:2]))
reduced.putpalette(result.centers.round().astype(np.uint8).tobytes())
reduced.save("16-colours.png")
error = np.sqrt(result.inertia / pixels.size)
print(f"Wrote 16-colours.png: {len(pixels):,} pixels, off by {error:.1f} of 255 a channel (RMS)")
