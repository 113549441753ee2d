"""DICOM: headers and sorting by pydicom, compressed pixels by SimpleITK."""
