"""A stand-in for desktop Slicer, on the real MRML, logics and displayable managers.

It supplies only names that Slicer 5.12 has, with their signatures. Any other name raises.
"""

import os

os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkOSOpenGLRenderWindow")
