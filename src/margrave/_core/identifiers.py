"""The names of columns that only tell rows apart, such as ``Id`` and ``patient_id``."""

import re

ID_NAME = re.compile(r"(?i:(?:.*[\W_])?(?:id|idx)|index|#|unnamed: 0)|.*[a-z]I[Dd]")
