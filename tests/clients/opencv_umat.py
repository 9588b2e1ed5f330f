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

if not cv2.ocl.useOpenCL():
    sys.exit("OpenCV found no OpenCL device")

pixels = numpy.random.default_rng(1).integers(0, 256, (48, 48, 3), dtype=numpy.uint8)
gray = cv2.cvtColor(cv2.UMat(pixels), cv2.COLOR_BGR2GRAY)
if sys.argv[1] == "work-in-flight":
    doubled = cv2.add(gray, gray)
    print("enqueued")
else:
    blurred = cv2.GaussianBlur(gray, (5, 5), 1.5)
    larger = cv2.resize(blurred, (96, 96))
    _, mask = cv2.threshold(larger, 127, 255, cv2.THRESH_BINARY)
    for stage in (gray, blurred, larger, mask):
        print("digest", hashlib.sha256(stage.get().tobytes()).hexdigest())
