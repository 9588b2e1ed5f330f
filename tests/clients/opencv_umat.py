"""An OpenCV pipeline on UMat, read back or left in flight at exit."""

import ctypes
import hashlib
import os
import sys
from pathlib import Path

# Intel's driver does not load beside the older TBB that OpenCV would bring.
for icd in Path(os.environ["OCL_ICD_VENDORS"]).glob("*.icd"):
    tbb = Path(icd.read_text().strip()).with_name("libtbb.so.12")
    if tbb.exists():
        ctypes.CDLL(str(tbb))

import cv2
import numpy


def print_digests(*stages: cv2.UMat) -> None:
    for stage in stages:
        print("digest", hashlib.sha256(stage.get().tobytes()).hexdigest())


if not cv2.ocl.useOpenCL():
    sys.exit("OpenCV found no OpenCL device")

pixels = numpy.random.default_rng(1).integers(0, 256, (48, 48, 3), dtype=numpy.uint8)
gray = cv2.cvtColor(cv2.UMat(pixels), cv2.COLOR_BGR2GRAY)
if sys.argv[1] == "work-in-flight":
    doubled = cv2.add(gray, gray)
    print("enqueued")
elif sys.argv[1] == "maps":
    # Drawing and labelling have no kernels, so OpenCV maps the buffers for them.
    cv2.circle(gray, (24, 24), 10, 255, cv2.FILLED)
    _, mask = cv2.threshold(gray, 200, 255, cv2.THRESH_BINARY)
    cv2.line(cv2.UMat(mask, (8, 40), (8, 40)), (0, 0), (31, 31), 255)
    _, labels = cv2.connectedComponents(mask)
    print_digests(mask, cv2.add(labels, labels), cv2.Canny(gray, 50, 150), cv2.equalizeHist(gray))
else:
    blurred = cv2.GaussianBlur(gray, (5, 5), 1.5)
    larger = cv2.resize(blurred, (96, 96))
    _, mask = cv2.threshold(larger, 127, 255, cv2.THRESH_BINARY)
    print_digests(gray, blurred, larger, mask)
