"""Reading files into a store: documents, tables, office files, notebooks and source code.

`index_paths` brings a store up to date with files and folders, and returns an `IndexReport`.
"""

# Each folder imports only from the loose modules here and from the folders before it:
# `structure`, `readers`, `discovery`, `pipeline`.

from .pipeline.indexing import index_paths
from .report import IndexNote, IndexProgress, IndexReport
from .structure.splitting import PASSAGE_LIMIT

__all__ = ["PASSAGE_LIMIT", "IndexNote", "IndexProgress", "IndexReport", "index_paths"]
