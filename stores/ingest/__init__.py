"""Reading files into a store: Markdown, reStructuredText, HTML, text, PDF, JSON Lines and CSV."""

from .indexing import index_paths
from .report import IndexNote, IndexProgress, IndexReport
from .splitting import PASSAGE_LIMIT

__all__ = ["PASSAGE_LIMIT", "IndexNote", "IndexProgress", "IndexReport", "index_paths"]
